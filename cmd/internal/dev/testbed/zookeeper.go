package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

const zooKeeperJar = "/usr/share/java/zookeeper.jar"

// debianJars runs the classes of Debian's zookeeper package as if a release of Kafka had brought them.
var debianJars = Kafka{Classpath: zooKeeperJar + ":/usr/share/java/commons-cli.jar:/usr/share/java/slf4j-nop.jar", JVMFlags: quickStart}

// ZooKeeper is a single ZooKeeper server, which keeps its port and data across restarts.
type ZooKeeper struct {
	*Process
	Address    string
	OutputPath string
	command    func() *exec.Cmd
}

// NewApacheZooKeeper prepares the server of Debian's zookeeper package, with its files in dir.
// Without flags for its JVM it is set to start quickly.
func NewApacheZooKeeper(dir string, jvmFlags ...string) (*ZooKeeper, error) {
	if _, err := os.Stat(zooKeeperJar); err != nil {
		return nil, fmt.Errorf("install Debian's zookeeper package: %w", err)
	}
	debian := debianJars
	if len(jvmFlags) > 0 {
		debian.JVMFlags = jvmFlags
	}
	return debian.NewZooKeeper(dir)
}

// NewZooKeeper prepares the server that comes with this release of Kafka, with its files in dir.
func (k Kafka) NewZooKeeper(dir string) (*ZooKeeper, error) {
	zooKeeper, port, err := newZooKeeper(dir)
	if err != nil {
		return nil, err
	}
	configPath := filepath.Join(dir, "zoo.cfg")
	zooKeeper.command = func() *exec.Cmd {
		return k.Java("org.apache.zookeeper.server.ZooKeeperServerMain", configPath)
	}
	return zooKeeper, Settings{
		"dataDir":            filepath.Join(dir, "data"),
		"clientPortAddress":  "127.0.0.1",
		"clientPort":         port,
		"tickTime":           "500",
		"maxSessionTimeout":  "60000",
		"maxClientCnxns":     "0",
		"admin.enableServer": "false",
	}.WriteFile(configPath)
}

// NewSandboxZooKeeper prepares the store of `klamm sandbox`, alone, with its files in dir.
func NewSandboxZooKeeper(klamm Klamm, dir string) (*ZooKeeper, error) {
	zooKeeper, port, err := newZooKeeper(dir)
	if err != nil {
		return nil, err
	}
	zooKeeper.command = func() *exec.Cmd {
		return klamm.Command("sandbox", "--brokers", "0", "--dir", filepath.Join(dir, "data"), "--zookeeper-port", port)
	}
	return zooKeeper, nil
}

func newZooKeeper(dir string) (*ZooKeeper, string, error) {
	port, err := ReservePorts(1)
	if err != nil {
		return nil, "", err
	}
	zooKeeper := &ZooKeeper{Address: Loopback(port), OutputPath: filepath.Join(dir, "zookeeper.out")}
	return zooKeeper, strconv.Itoa(port), os.MkdirAll(dir, 0o755)
}

// ZooKeeperJava prepares a main class of Debian's zookeeper package.
func ZooKeeperJava(class string, args ...string) *exec.Cmd {
	return debianJars.Java(class, args...)
}

// Start starts the server and waits until it serves.
func (z *ZooKeeper) Start(ctx context.Context) (err error) {
	if z.Process, err = StartLogged(z.command(), z.OutputPath); err != nil {
		return err
	}
	if err = Until(ctx, z.serves); err != nil {
		z.Kill()
	}
	return err
}

// serves asks rather than just connects, because ZooKeeper listens before it serves.
func (z *ZooKeeper) serves() (err error) {
	if !z.Running() {
		return fmt.Errorf("ZooKeeper %w:\n%s", ErrExited, Tail(z.OutputPath, 20))
	}
	connection, err := net.Dial("tcp", z.Address)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, connection.Close()) }()
	if err := connection.SetDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	if _, err := io.WriteString(connection, "srvr"); err != nil {
		return err
	}
	if answer, err := io.ReadAll(connection); !bytes.Contains(answer, []byte("Mode:")) {
		return errors.Join(fmt.Errorf("ZooKeeper answers %q", answer), err)
	}
	return nil
}
