package textfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
)

// Entry is one element of the list in a JSON file.
type Entry[T any] struct {
	Line   int
	Value  T
	Faults []error // one for each key that could not be read, starting with its line

	read []string
}

// Read reports whether the key was present and sound, so that its field of Value means something.
func (e Entry[T]) Read(key string) bool { return slices.Contains(e.read, key) }

// Entries reads a file of the form that Kafka's tools take: {"version":1,"<list>":[{...}]}.
// T is a struct of strings, int32s and slices of them. Its json tags name the keys, which
// are required unless marked omitempty. Other keys are ignored, as Kafka ignores them,
// unless they look like a misspelling of one that is absent. The error is for faults outside the entries.
func Entries[T any](text []byte, list string) ([]Entry[T], error) {
	file := newJSONFile(text)
	document, err := file.document()
	if err != nil {
		return nil, err
	}
	if document.kind() != '{' {
		return nil, file.fault(document, `expected an object like {"version":1,%q:[...]}, but found %s`, list, document.describe())
	}
	members, faults := file.members(document, []jsonKey{{name: "version", optional: true}, {name: list}})
	if len(faults) > 0 {
		return nil, multierror.Append(nil, faults...)
	}
	if version, given := members["version"]; given {
		var number int32
		if err := file.decode(version, `"version"`, reflect.ValueOf(&number).Elem()); err != nil {
			return nil, err
		}
		if number != 1 {
			return nil, file.fault(version, "version %d is not known; write 1", number)
		}
	}
	if members[list].kind() != '[' {
		return nil, file.fault(members[list], "%q must be a list in [ ], but is %s", list, members[list].describe())
	}
	keys := jsonKeys(reflect.TypeFor[T]())
	var entries []Entry[T]
	for _, element := range members[list].children() {
		entry := Entry[T]{Line: file.line(element.offset)}
		entry.read, entry.Faults = file.decodeEntry(element, keys, reflect.ValueOf(&entry.Value).Elem())
		entries = append(entries, entry)
	}
	return entries, nil
}

// jsonKey is a key that an object may have, and the struct field it fills.
type jsonKey struct {
	name     string
	optional bool
	field    []int
}

func jsonKeys(of reflect.Type) []jsonKey {
	var keys []jsonKey
	for _, field := range reflect.VisibleFields(of) {
		if name, option, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			keys = append(keys, jsonKey{name: name, optional: option == "omitempty", field: field.Index})
		}
	}
	return keys
}

// jsonValue is a well-formed value and where in the file it starts.
type jsonValue struct {
	raw    json.RawMessage
	offset int
	key    string // if it is a member of an object
}

func (v jsonValue) kind() byte { return v.raw[0] }

// children splits an array or an object.
func (v jsonValue) children() []jsonValue {
	var children []jsonValue
	decoder := json.NewDecoder(bytes.NewReader(v.raw))
	for _, err := decoder.Token(); err == nil && decoder.More(); {
		var child jsonValue
		if v.kind() == '{' {
			key, _ := decoder.Token() // the whole document was checked already
			child.key, _ = key.(string)
		}
		err = decoder.Decode(&child.raw)
		child.offset = v.offset + int(decoder.InputOffset()) - len(child.raw)
		children = append(children, child)
	}
	return children
}

func (v jsonValue) describe() string {
	switch v.kind() {
	case '{':
		return "an object"
	case '[':
		return "a list"
	default:
		return fmt.Sprintf("%.40s", v.raw)
	}
}

func (f *jsonFile) members(object jsonValue, keys []jsonKey) (map[string]jsonValue, []error) {
	members := map[string]jsonValue{}
	var faults []error
	var strangers, misspelt []string
	children := object.children()
	given := func(name string) bool {
		return slices.ContainsFunc(children, func(child jsonValue) bool { return strings.TrimSpace(child.key) == name })
	}
	for _, child := range children {
		name := strings.TrimSpace(child.key)
		if earlier, repeated := members[name]; repeated && !bytes.Equal(earlier.raw, child.raw) {
			faults = append(faults, f.fault(child, "%q is given twice; keep one", name))
		} else if slices.ContainsFunc(keys, func(key jsonKey) bool { return key.name == name }) {
			members[name] = child
		} else if i := slices.IndexFunc(keys, func(key jsonKey) bool { return looksLike(name, key.name) && !given(key.name) }); i >= 0 {
			faults = append(faults, f.fault(child, "unknown key %q; did you mean %q?", name, keys[i].name))
			misspelt = append(misspelt, keys[i].name)
		} else {
			strangers = append(strangers, name)
		}
	}
	for _, key := range keys {
		if given(key.name) || key.optional || slices.Contains(misspelt, key.name) {
			continue
		}
		if len(strangers) > 0 {
			faults = append(faults, f.fault(object, "the key %q is missing, and %q mean nothing here", key.name, strangers))
		} else {
			faults = append(faults, f.fault(object, "the key %q is missing; add it", key.name))
		}
	}
	return members, faults
}

func (f *jsonFile) decodeEntry(element jsonValue, keys []jsonKey, into reflect.Value) (read []string, faults []error) {
	if element.kind() != '{' {
		return nil, []error{f.fault(element, "expected an object like {%q:...}, but found %s", keys[0].name, element.describe())}
	}
	members, faults := f.members(element, keys)
	for _, key := range keys {
		if member, given := members[key.name]; given {
			if err := f.decode(member, `"`+key.name+`"`, into.FieldByIndex(key.field)); err != nil {
				faults = append(faults, err)
			} else {
				read = append(read, key.name)
			}
		}
	}
	return read, faults
}

func (f *jsonFile) decode(value jsonValue, name string, into reflect.Value) error {
	if into.Kind() == reflect.Slice {
		if value.kind() != '[' {
			return f.fault(value, "%s must be a list in [ ], but is %s", name, value.describe())
		}
		elements := value.children()
		into.Set(reflect.MakeSlice(into.Type(), len(elements), len(elements)))
		for i, element := range elements {
			if err := f.decode(element, "each of "+name, into.Index(i)); err != nil {
				return err
			}
		}
		return nil
	}
	isText := into.Kind() == reflect.String
	switch {
	case value.kind() != 'n' && json.Unmarshal(value.raw, into.Addr().Interface()) == nil:
		if isText {
			into.SetString(strings.TrimSpace(into.String()))
		}
		return nil
	case isText:
		return f.fault(value, "%s must be text in double quotes, but found %s", name, value.describe())
	case value.kind() == '"' && json.Unmarshal(bytes.Trim(value.raw, `"`), into.Addr().Interface()) == nil:
		return f.fault(value, "%s must be a number, but %s is quoted; remove the quotes", name, value.describe())
	default:
		return f.fault(value, "%s must be a whole number of at most 2147483647, but found %s", name, value.describe())
	}
}

// looksLike reports whether, case aside, at most two edits turn typed into known.
func looksLike(typed, known string) bool { return withinEdits(strings.ToLower(typed), known, 2) }

func withinEdits(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= edits
	}
	return edits > 0 && (withinEdits(a[1:], b, edits-1) || withinEdits(a, b[1:], edits-1) || withinEdits(a[1:], b[1:], edits-1))
}
