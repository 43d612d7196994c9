package auth

import (
	"cmp"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Principal is who a client has proved to be, as ACLs spell it: "User:alice".
type Principal string

// Anonymous is a client that has proved nothing.
const Anonymous Principal = "User:ANONYMOUS"

// User is the principal of a user name.
func User(name string) Principal { return Principal("User:" + name) }

// nameRule is one of ssl.principal.mapping.rules. The zero rule is DEFAULT.
type nameRule struct {
	whole, part *regexp.Regexp
	template    string
	letterCase  string // L, U or nothing
}

type nameRules []nameRule

var (
	nameRulePattern = regexp.MustCompile(`(?s)^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?)/?)\s*(?:,|$)`)
	javaReference   = regexp.MustCompile(`(?s)\\.|\$\{\w+\}|\$\d*`)
)

func parseNameRules(text string) (nameRules, error) {
	var rules nameRules
	for text = cmp.Or(strings.TrimSpace(text), "DEFAULT"); text != ""; {
		parts := nameRulePattern.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("ssl.principal.mapping.rules: expected DEFAULT or RULE:pattern/replacement/ at %.60q", text)
		}
		text = text[len(parts[0]):]
		var rule nameRule
		if strings.HasPrefix(strings.TrimSpace(parts[0]), "RULE:") {
			var err error
			if rule.part, err = regexp.Compile(parts[1]); err == nil {
				rule.whole, err = regexp.Compile(`^(?:` + parts[1] + `)$`)
			}
			if err != nil {
				return nil, fmt.Errorf("ssl.principal.mapping.rules: %w; patterns cannot look around or refer back", err)
			}
			rule.template, rule.letterCase = templateOf(parts[2], rule.part.NumSubexp()), parts[3]
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// templateOf turns Java's replacement into Go's. A reference takes as many digits as name a group.
func templateOf(replacement string, groups int) string {
	return javaReference.ReplaceAllStringFunc(replacement, func(token string) string {
		if token[0] == '\\' {
			return strings.ReplaceAll(token[1:], "$", "$$")
		}
		if strings.HasPrefix(token, "${") {
			return token
		}
		for end := len(token); end > 1; end-- {
			if group, err := strconv.Atoi(token[1:end]); err == nil && group <= groups {
				return fmt.Sprintf("${%d}%s", group, token[end:])
			}
		}
		return "$" + token
	})
}

func (rules nameRules) principal(name string) (Principal, error) {
	for _, rule := range rules {
		if rule.whole == nil {
			return User(name), nil
		}
		if !rule.whole.MatchString(name) {
			continue
		}
		return User(inCase(rule.part.ReplaceAllString(name, rule.template), rule.letterCase)), nil
	}
	return "", fmt.Errorf("none of ssl.principal.mapping.rules fits %q", name)
}

// inCase applies the L or U that may end a rule.
func inCase(name, letterCase string) string {
	switch letterCase {
	case "L":
		return strings.ToLower(name)
	case "U":
		return strings.ToUpper(name)
	}
	return name
}

var (
	attributeNames = map[string]string{
		"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
		"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
	}
	nameSpecials = regexp.MustCompile(`[,=+<>#;"\\]`)
	namePadding  = regexp.MustCompile(`^[ \r]+|[ \r]+$`)
)

// attributeSET is one level of a name. The suffix tells the decoder that it is an ASN.1 set.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// distinguishedName spells a certificate's subject as Java does, which is what
// existing ACLs hold. Go's own spelling reorders the attributes.
func distinguishedName(certificate *x509.Certificate) (string, error) {
	var subject []attributeSET
	if _, err := asn1.Unmarshal(certificate.RawSubject, &subject); err != nil {
		return "", errors.New("the subject of the client's certificate is malformed")
	}
	var levels []string
	for _, level := range slices.Backward(subject) {
		var attributes []string
		for _, attribute := range level {
			id := attribute.Type.String()
			var text string
			if _, err := asn1.Unmarshal(attribute.Value.FullBytes, &text); err != nil || attributeNames[id] == "" {
				attributes = append(attributes, fmt.Sprintf("%s=#%x", cmp.Or(attributeNames[id], id), attribute.Value.FullBytes))
				continue
			}
			text = strings.ReplaceAll(nameSpecials.ReplaceAllString(text, `\$0`), "\x00", `\00`)
			text = namePadding.ReplaceAllStringFunc(text, strings.NewReplacer(" ", `\ `, "\r", "\\\r").Replace)
			attributes = append(attributes, attributeNames[id]+"="+text)
		}
		levels = append(levels, strings.Join(attributes, "+"))
	}
	return strings.Join(levels, ","), nil
}
