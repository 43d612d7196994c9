package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfigProviders(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "secrets"), []byte("pw = hush${x}\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("RACK", "a")
	resolve := func(name, value string) (string, error) {
		properties := entries(`config.providers=file,dir,env,vault config.providers.env.param.allowlist.pattern=RA.* config.providers.vault.class=Vault
			config.providers.file.param.allowed.paths=` + dir + ` config.providers.file.class=` + providerPackage + `FileConfigProvider
			config.providers.dir.class=` + providerPackage + `DirectoryConfigProvider config.providers.env.class=` + providerPackage + `EnvVarConfigProvider`)
		properties[name] = strings.ReplaceAll(value, "DIR", dir)
		resolved, err := ResolveReferences(properties, func(string) bool { return true })
		return resolved[name], err
	}
	for value, want := range map[string]string{
		"<${file:DIR/secrets:pw}>": "<hush${x}>", "${dir:DIR:secrets}": "pw = hush${x}\r\n", "${env:RACK}${env:RACK}": "aa", "${literal}": "${literal}",
	} {
		if got, err := resolve("ssl.key.password", value); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", value, got, err, want)
		}
	}
	for value, fault := range map[string]string{
		"${file:DIR/secrets:other}": "does not set other", "${file:DIR/../x:pw}": "allowed.paths", "${dir:DIR:../x}": "the form", "${dir:DIR:absent}": "no such file",
		"${env:HOME}": "allowlist.pattern", "${env:RAM}": "not set", "${vault:a:b}": "no Java", "${other:a}": "names none", "${DATA}/logs": "nothing has replaced",
	} {
		_, err := resolve("log.dirs", value)
		wantFault(t, err, fault)
	}
}

func TestStoredPasswordsAreEncryptedAndOutliveAChangeOfSecret(t *testing.T) {
	const name, listener = "listener.name.ssl.ssl.key.password", "listeners=SSL://:1 security.inter.broker.protocol=SSL "
	store := func(b *Broker, stored, wanted map[string]string) map[string]string {
		sealed, err := b.EncryptPasswords(stored, wanted)
		if err != nil || len(sealed) != 1 || strings.Contains(sealed[name], "hush") {
			t.Fatalf("got %v and %v", sealed, err)
		}
		return sealed
	}
	first := store(Defaults(), nil, entries(name+"=hush😀 password.encoder.secret=old"))
	second := store(mustParse(t, listener+"password.encoder.secret=new password.encoder.old.secret=old"), first, first)
	renewed := mustParse(t, listener+"password.encoder.secret=new")
	if password, _ := renewed.WithOverrides(nil, second).Security(name); password != "hush😀" {
		t.Errorf("got %q", password)
	}
	wantFault(t, renewed.WithOverrides(nil, first).CheckStoredSecurity(), "another secret")
	_, err := mustParse(t, listener).EncryptPasswords(nil, entries(name+"=hush"))
	wantFault(t, err, "password.encoder.secret")
}

func FuzzSecrets(f *testing.F) {
	stored, err := encryptPassword("hush", "right")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(stored)
	f.Add(strings.Replace(stored, "CBC/PKCS5Padding", "GCM/NoPadding", 1))
	f.Add("${a:b:c}${d}")
	f.Fuzz(func(t *testing.T, text string) {
		if password, err := decryptPassword(text, "wrong"); err == nil && password == "hush" {
			t.Error("the wrong secret opened it")
		}
		if resolved, err := (providers{}).resolve("log.dirs", text); err == nil && resolved != text {
			t.Errorf("%q became %q with no provider", text, resolved)
		}
	})
}
