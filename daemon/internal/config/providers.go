package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"klamm/daemon/textfile"
)

const (
	providersSetting = "config.providers"
	providerPackage  = "org.apache.kafka.common.config.provider."
	providedBytesMax = 1 << 20
)

var (
	// providerReference is ${provider:key} or ${provider:path:key}.
	providerReference = regexp.MustCompile(`\$\{([^}:]*):(?:([^}:]*):)?([^}]*)\}`)
	anyReference      = regexp.MustCompile(`\$\{[^}]*\}`)
)

// provider looks up the value that a reference stands for (KIP-297). Its errors quote no value.
type provider func(path, key string) (string, error)

// providers has those that config.providers lists, by name.
type providers map[string]provider

func providersOf(properties map[string]string) providers {
	all := providers{}
	for _, name := range SplitList(properties[providersSetting]) {
		prefix := providersSetting + "." + name + "."
		setting := func(suffix string) string { return strings.TrimSpace(properties[prefix+suffix]) }
		allowed := SplitList(setting("param.allowed.paths"))
		switch setting("class") {
		case providerPackage + "FileConfigProvider":
			all[name] = func(path, key string) (string, error) { return provideProperty(allowed, path, key) }
		case providerPackage + "DirectoryConfigProvider":
			all[name] = func(path, key string) (string, error) { return provideFile(allowed, path, key) }
		case providerPackage + "EnvVarConfigProvider":
			all[name] = func(path, key string) (string, error) {
				return provideVariable(setting("param.allowlist.pattern"), path, key)
			}
		default:
			all[name] = func(string, string) (string, error) {
				return "", fmt.Errorf("%sclass must be Kafka's FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider, since Klamm runs no Java", prefix)
			}
		}
	}
	return all
}

// ResolveReferences returns the properties with their references to config providers replaced. Kafka leaves one that it
// cannot resolve as it is, so that its text becomes a password or a path. Here that is a fault, if the setting is needed.
func ResolveReferences(properties map[string]string, needed func(name string) bool) (map[string]string, error) {
	all, resolved := providersOf(properties), maps.Clone(properties)
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		var err error
		if !needed(name) {
			continue
		}
		if resolved[name], err = all.resolve(name, properties[name]); err != nil {
			delete(resolved, name)
			faults = append(faults, err)
		}
	}
	return resolved, errors.Join(faults...)
}

// resolve does not look into what a provider gives, so a secret may hold any text.
func (all providers) resolve(name, value string) (_ string, fault error) {
	// A password may hold ${...}, and in a rule that names a group of its pattern.
	if rest := providerReference.ReplaceAllString(value, ""); anyReference.MatchString(rest) && !secretPattern.MatchString(name) && !strings.HasSuffix(name, ".rules") {
		return "", fmt.Errorf("%s has %.60q, which nothing has replaced; write the value itself, or use a config provider", name, anyReference.FindString(rest))
	}
	return providerReference.ReplaceAllStringFunc(value, func(reference string) string {
		parts := providerReference.FindStringSubmatch(reference)
		provide := all[parts[1]]
		if provide == nil { // It may be part of a password, so it is not quoted.
			fault = fmt.Errorf("%s has a ${...} that names none of %s; list its provider there, or write the value itself", name, providersSetting)
			return ""
		}
		provided, err := provide(parts[2], parts[3])
		if err != nil {
			fault = fmt.Errorf("%s cannot be had from the config provider %s: %w", name, parts[1], err)
		}
		return provided
	}), fault
}

func provideProperty(allowed []string, path, key string) (string, error) {
	content, err := readProvided(allowed, path)
	if err != nil {
		return "", err
	}
	var properties map[string]string
	if content, err = textfile.Read(bytes.NewReader(content)); err == nil {
		properties, err = textfile.Properties(content)
	}
	if err != nil { // which may quote a line
		return "", fmt.Errorf("%s is not a properties file", path)
	}
	value, set := properties[key]
	if !set {
		return "", fmt.Errorf("%s does not set %s", path, key)
	}
	return value, nil
}

func provideFile(allowed []string, folder, name string) (string, error) {
	if folder == "" || filepath.Base(name) != name {
		return "", errors.New("the reference must have the form ${provider:folder:file}")
	}
	content, err := readProvided(allowed, filepath.Join(folder, name))
	return string(content), err
}

func readProvided(allowed []string, path string) (_ []byte, err error) {
	if len(allowed) > 0 && !slices.ContainsFunc(allowed, func(root string) bool {
		within, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(within)
	}) {
		return nil, fmt.Errorf("%s is outside its allowed.paths", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	content, err := io.ReadAll(io.LimitReader(file, providedBytesMax+1))
	if len(content) > providedBytesMax {
		return nil, fmt.Errorf("%s is over %d MiB; check that it is the right file", path, providedBytesMax>>20)
	}
	return content, err
}

func provideVariable(allowlist, path, name string) (string, error) {
	if path != "" {
		return "", errors.New("the reference must have the form ${provider:VARIABLE}")
	}
	if allowlist != "" {
		if allowed, err := regexp.MatchString(`^(?:`+allowlist+`)$`, name); err != nil {
			return "", fmt.Errorf("its allowlist.pattern: %w", err)
		} else if !allowed {
			return "", fmt.Errorf("%s does not match its allowlist.pattern", name)
		}
	}
	value, set := os.LookupEnv(name)
	if !set {
		return "", fmt.Errorf("the variable %s is not set", name)
	}
	return value, nil
}
