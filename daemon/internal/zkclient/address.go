package zkclient

import (
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"
)

const defaultPort = "2181"

// parseConnect splits a connect string such as "a:2181,b:2181/kafka". The chroot is empty if there is none.
func parseConnect(connect string) (servers []string, chroot string, err error) {
	refusal := func(fault string) error {
		return fmt.Errorf("the ZooKeeper address %q %s; write it as host:port,host:port/chroot", connect, fault)
	}
	if strings.Trim(connect, `"'“”‘’`) != connect || strings.Contains(connect, " #") {
		return nil, "", refusal("has quotes or a comment in it")
	}
	hosts, chroot, _ := strings.Cut(strings.TrimSpace(connect), "/")
	if chroot != "" {
		chroot = "/" + strings.TrimSuffix(chroot, "/")
		if chroot == "/" || path.Clean(chroot) != chroot {
			return nil, "", refusal("has a chroot that is not a plain path")
		}
		if _, rest, found := strings.Cut(chroot, ","); found && strings.Contains(rest, ":") {
			return nil, "", refusal("has a chroot before its last host")
		}
	}
	for server := range strings.SplitSeq(hosts, ",") {
		if server = strings.TrimSpace(server); server == "" {
			continue
		}
		if !strings.Contains(server, ":") || strings.HasSuffix(server, "]") {
			server += ":" + defaultPort
		}
		host, port, err := net.SplitHostPort(server)
		if err != nil || host == "" {
			return nil, "", refusal(fmt.Sprintf("holds %q, which is not a host and a port", server))
		}
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return nil, "", refusal(fmt.Sprintf("holds %q, which is not a port", port))
		}
		servers = append(servers, server)
	}
	if len(servers) == 0 {
		return nil, "", refusal("names no host")
	}
	return servers, chroot, nil
}
