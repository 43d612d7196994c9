package auth

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	plainModule = "org.apache.kafka.common.security.plain.PlainLoginModule"
	scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule"
)

const (
	jaasSpace = `(?:\s|/\*.*?\*/|//[^\n]*)*`
	jaasWord  = `("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s=;"'/]+)`
)

var (
	jaasHead   = regexp.MustCompile(`(?s)^` + jaasSpace + `([\w.$]+)\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`(?s)^` + jaasSpace + jaasWord + `\s*=\s*` + jaasWord)
	jaasEnd    = regexp.MustCompile(`(?s)^` + jaasSpace + `;` + jaasSpace + `$`)
	jaasEscape = regexp.MustCompile(`(?s)\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// parseJAAS reads the options of the one login module in a sasl.jaas.config, which must be the mechanism's.
func parseJAAS(text string, mechanism Mechanism) (map[string]string, error) {
	module := scramModule
	if mechanism == Plain {
		module = plainModule
	}
	head := jaasHead.FindStringSubmatch(text)
	// Kafka's brokers take either module for either mechanism.
	if head == nil || head[1] != plainModule && head[1] != scramModule {
		return nil, fmt.Errorf("it must begin with `%s required`", module)
	}
	options := map[string]string{}
	for text = text[len(head[0]):]; !jaasEnd.MatchString(text); {
		option := jaasOption.FindStringSubmatch(text)
		if option == nil {
			return nil, fmt.Errorf(`after %d options, expected name="value" or a final semicolon`, len(options))
		}
		options[unquoteJAAS(option[1])], text = unquoteJAAS(option[2]), text[len(option[0]):]
	}
	if strings.EqualFold(options["tokenauth"], "true") {
		return nil, errors.New("delegation tokens are not supported; log in as a user")
	}
	return options, nil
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
