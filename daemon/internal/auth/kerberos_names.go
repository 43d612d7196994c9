package auth

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/config"
)

// localNameRules is sasl.kerberos.principal.to.local.rules, which shorten a Kerberos principal to a user's name.
type localNameRules struct {
	rules        []localNameRule
	defaultRealm string
}

// localNameRule is RULE:[parts:format](filter)s/pattern/replacement/g/L. The zero rule is DEFAULT.
type localNameRule struct {
	parts           int
	format          string
	filter, pattern *regexp.Regexp // either may be nil
	template        string
	everywhere      bool
	letterCase      string
}

var (
	localNameRulePattern = regexp.MustCompile(`^RULE:\[([1-9]):([^\]]*)\](\([^)]*\))?(s/([^/]*)/([^/]*)/(g)?)?/?([LU])?$`)
	partReference        = regexp.MustCompile(`\$\d*`)
)

func parseLocalNameRules(text, defaultRealm string) (localNameRules, error) {
	parsed := localNameRules{defaultRealm: defaultRealm}
	for _, item := range config.SplitList(cmp.Or(text, "DEFAULT")) {
		rule, err := parseLocalNameRule(item)
		if err != nil {
			return parsed, fmt.Errorf("sasl.kerberos.principal.to.local.rules: %.80q: %w", item, err)
		}
		parsed.rules = append(parsed.rules, rule)
	}
	return parsed, nil
}

func parseLocalNameRule(text string) (rule localNameRule, err error) {
	fields := localNameRulePattern.FindStringSubmatch(text)
	if text == "DEFAULT" {
		return rule, nil
	} else if fields == nil {
		return rule, errors.New("expected DEFAULT or RULE:[n:format](filter)s/pattern/replacement/")
	}
	rule = localNameRule{parts: int(fields[1][0] - '0'), format: fields[2], everywhere: fields[7] != "", letterCase: fields[8]}
	for _, reference := range partReference.FindAllString(rule.format, -1) {
		if part, err := strconv.Atoi(reference[1:]); err != nil || part > rule.parts {
			return rule, fmt.Errorf("%s is not one of $0 to $%d", reference, rule.parts)
		}
	}
	if fields[3] != "" {
		rule.filter, err = regexp.Compile("^" + fields[3] + "$")
	}
	if fields[4] != "" && err == nil {
		if rule.pattern, err = regexp.Compile(fields[5]); err == nil {
			rule.template = templateOf(fields[6], rule.pattern.NumSubexp())
		}
	}
	return rule, err
}

func (r localNameRules) principal(parts []string, realm string) (Principal, error) {
	whole := strings.Join(parts, "/") + "@" + realm
	if len(parts) == 0 || len(parts) > 2 || strings.ContainsAny(strings.Join(parts, ""), "/@") {
		return "", fmt.Errorf("%q is neither NAME@REALM nor NAME/HOST@REALM", whole)
	}
	for _, rule := range r.rules {
		name, fits := parts[0], realm == r.defaultRealm
		if rule.parts > 0 {
			name, fits = rule.apply(slices.Concat([]string{realm}, parts))
		}
		if fits && (name == "" || strings.ContainsAny(name, "/@")) {
			return "", fmt.Errorf("sasl.kerberos.principal.to.local.rules make %q of %q, which is no simple name", name, whole)
		} else if fits {
			return User(inCase(name, rule.letterCase)), nil
		}
	}
	return "", fmt.Errorf("none of sasl.kerberos.principal.to.local.rules fits %q", whole)
}

// apply takes the realm, and then the parts of the name.
func (r localNameRule) apply(fields []string) (name string, fits bool) {
	if len(fields)-1 != r.parts {
		return "", false
	}
	name = partReference.ReplaceAllStringFunc(r.format, func(reference string) string {
		part, _ := strconv.Atoi(reference[1:]) // It has been checked.
		return fields[part]
	})
	switch {
	case r.filter != nil && !r.filter.MatchString(name):
		return "", false
	case r.pattern == nil:
		return name, true
	case r.everywhere:
		return r.pattern.ReplaceAllString(name, r.template), true
	}
	if match := r.pattern.FindStringSubmatchIndex(name); match != nil {
		name = name[:match[0]] + string(r.pattern.ExpandString(nil, r.template, name, match)) + name[match[1]:]
	}
	return name, true
}
