package auth

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// Java's tokenizer takes even a single slash for the start of a comment.
	jaasSpace = regexp.MustCompile(`^(?s:\s|/\*.*?(?:\*/|$)|/[^\n]*)*`)
	jaasName  = regexp.MustCompile(`^(?:"[^"\n]*"|[^\s=;"'/{}]+)`)
	// In a file, a string ends with its line even if it has no closing quote. That is nearly always a mistake, so it is refused.
	jaasFileWord    = regexp.MustCompile(`^(?:"(?:\\(?s:.)|[^"\\\n])*"|'(?:\\(?s:.)|[^'\\\n])*'|[^\s=;"'/{}]+)`)
	jaasSettingWord = regexp.MustCompile(`^(?s:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s=;"'/]+)`)
	jaasEscape      = regexp.MustCompile(`(?s)\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// jaasParser reads a JAAS file or a sasl.jaas.config. Its errors quote none of the text, since
// after a misplaced quote any word may be a password.
type jaasParser struct {
	text   string
	at     int
	word   *regexp.Regexp
	file   string // empty for a setting
	expand func(string) (string, error)
}

// parseJAASSetting reads the one login module of a sasl.jaas.config. Kafka expands no system property there.
func parseJAASSetting(text string) (LoginModule, error) {
	p := jaasParser{text: text, word: jaasSettingWord, expand: func(value string) (string, error) { return value, nil }}
	module, err := p.module()
	if err == nil && !p.atEnd() {
		err = p.fault("expected nothing after the semicolon: a setting holds one login module")
	}
	return module, err
}

// parseJAASFile reads every section of a file.
func parseJAASFile(path, text string, jvm JVM) (map[string]JAASContext, error) {
	p := jaasParser{text: text, word: jaasFileWord, file: path, expand: jvm.expand}
	sections := map[string]JAASContext{}
	for !p.atEnd() {
		name, found := p.take(jaasName)
		section := JAASContext{Origin: fmt.Sprintf("%s, section %.100q", p.place(), name)}
		if !found || !p.skip("{") {
			return nil, p.fault("expected a section, such as KafkaServer {")
		}
		if _, repeated := sections[name]; repeated {
			return nil, p.fault("an earlier section has the same name; join the two")
		}
		for !p.skip("}") {
			module, err := p.module()
			if err != nil {
				return nil, err
			}
			section.Modules = append(section.Modules, module)
		}
		if !p.skip(";") {
			return nil, p.fault("expected a semicolon after the section's }")
		}
		sections[name] = section
	}
	return sections, nil
}

func (p *jaasParser) module() (LoginModule, error) {
	class, _ := p.take(jaasName)
	flag, _ := p.take(jaasName)
	module := LoginModule{Class: class, Flag: ControlFlag(strings.ToLower(flag)), Options: map[string]string{}}
	if !slices.Contains([]ControlFlag{Required, Requisite, Sufficient, Optional}, module.Flag) {
		return LoginModule{}, p.fault("expected a login module's class and its flag, such as `%s required`", plainModule)
	}
	for !p.skip(";") {
		name, whole := p.take(p.word)
		var value string
		if whole = whole && p.skip("="); whole {
			value, whole = p.take(p.word)
		}
		if !whole {
			return LoginModule{}, p.fault(`after %d options, expected name="value" or a final semicolon`, len(module.Options))
		}
		expanded, err := p.expand(value)
		if err != nil {
			return LoginModule{}, p.fault("%v", err)
		}
		module.Options[name] = expanded
	}
	return module, nil
}

// next is where the next token begins.
func (p *jaasParser) next() int { return p.at + len(jaasSpace.FindString(p.text[p.at:])) }

func (p *jaasParser) atEnd() bool { return p.next() == len(p.text) }

func (p *jaasParser) skip(sign string) bool {
	start := p.next()
	found := strings.HasPrefix(p.text[start:], sign)
	if found {
		p.at = start + len(sign)
	}
	return found
}

func (p *jaasParser) take(token *regexp.Regexp) (word string, found bool) {
	start := p.next()
	if word = token.FindString(p.text[start:]); word == "" {
		return "", false
	}
	p.at = start + len(word)
	return unquoteJAAS(word), true
}

// place is the line of the last token that made sense.
func (p *jaasParser) place() string {
	return fmt.Sprintf("%s:%d", p.file, 1+strings.Count(p.text[:p.at], "\n"))
}

func (p *jaasParser) fault(format string, args ...any) error {
	if p.file == "" {
		return fmt.Errorf(format, args...)
	}
	return within(p.place(), fmt.Errorf(format, args...))
}

// unquoteJAAS knows the escapes of Java's StreamTokenizer.
func unquoteJAAS(word string) string {
	if word[0] != '"' && word[0] != '\'' {
		return word
	}
	return jaasEscape.ReplaceAllStringFunc(word[1:len(word)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if at := strings.Index("abfnrtv", escape[1:]); at >= 0 {
			return "\a\b\f\n\r\t\v"[at : at+1]
		}
		return escape[1:]
	})
}
