package testbed

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Realm is the one that a KDC serves.
const Realm = "KLAMM.TEST"

// KDC is the Kerberos server of Debian's krb5-kdc package, with a realm of its own on loopback.
type KDC struct {
	*Process
	// ConfigPath is the krb5.conf that leads to it.
	ConfigPath string
	dir        string
}

// StartKDC makes the principals, and a keytab for each.
func StartKDC(ctx context.Context, dir string, principals ...string) (*KDC, error) {
	address, err := ReserveAddress()
	if err != nil {
		return nil, err
	}
	k := &KDC{ConfigPath: filepath.Join(dir, "krb5.conf"), dir: dir}
	err = os.WriteFile(k.ConfigPath, fmt.Appendf(nil, `[libdefaults]
default_realm = %[1]s
dns_lookup_kdc = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1
[logging]
kdc = STDERR
[realms]
%[1]s = {
  kdc = %[2]s
  kdc_listen = ""
  kdc_tcp_listen = %[2]s
  database_name = %[3]s/principal
  key_stash_file = %[3]s/stash
}
`, Realm, address, dir), 0o644)
	if err != nil {
		return nil, err
	}
	commands := []*exec.Cmd{k.Command("kdb5_util", "create", "-s", "-P", "master-secret")}
	for _, principal := range principals {
		commands = append(commands, k.Command("kadmin.local", "addprinc", "-randkey", principal), k.Command("kadmin.local", "ktadd", "-k", k.Keytab(principal), principal))
	}
	for _, command := range commands {
		if output, err := command.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%v (it needs Debian's krb5-kdc and krb5-admin-server): %w: %s", command, err, output)
		}
	}
	if k.Process, err = StartLogged(k.Command("krb5kdc", "-n"), filepath.Join(dir, "kdc.out")); err != nil {
		return nil, err
	}
	if err = Until(ctx, func() error {
		if !k.Running() {
			return fmt.Errorf("the KDC %w:\n%s", ErrExited, Tail(filepath.Join(dir, "kdc.out"), 20))
		}
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	}); err != nil {
		k.Kill()
	}
	return k, err
}

// Keytab is the path of a principal's keys.
func (k *KDC) Keytab(principal string) string {
	return filepath.Join(k.dir, strings.ReplaceAll(principal, "/", "_")+".keytab")
}

// TicketCache is where the programs of Command keep their tickets.
func (k *KDC) TicketCache() string { return filepath.Join(k.dir, "tickets") }

// Command prepares a program that uses MIT's library.
func (k *KDC) Command(name string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(name); err != nil {
		name = "/usr/sbin/" + name // which only root has on the path
	}
	command := exec.Command(name, args...)
	command.Env = append(os.Environ(), "KRB5_CONFIG="+k.ConfigPath, "KRB5_KDC_PROFILE="+k.ConfigPath, "KRB5CCNAME="+k.TicketCache())
	return command
}
