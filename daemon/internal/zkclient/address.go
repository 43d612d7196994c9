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
	hosts, chroot, _ := strings.Cut(strings.TrimSpace(connect), "/")
	if hasQuotesOrComment(hosts) {
		return nil, "", refusal("has quotes or a comment in it")
	}
	if chroot != "" {
		chroot = "/" + strings.TrimSuffix(chroot, "/")
		if chroot == "/" || path.Clean(chroot) != chroot {
			return nil, "", refusal("has a chroot that is not a plain path")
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

func hasQuotesOrComment(text string) bool {
	return strings.ContainsAny(text, `"'“”‘’`) || strings.Contains(text, " #")
}

// doubtAbout explains a chroot that was probably not meant, and is empty for any other. Kafka takes all that follows
// the first slash, so clusters live under such chroots, and they must work.
func doubtAbout(chroot string) string {
	if _, rest, found := strings.Cut(chroot, ","); found && strings.Contains(rest, ":") {
		return "all that follows the first slash is the chroot, so the hosts in it are not used; write host:port,host:port/chroot"
	}
	if hasQuotesOrComment(chroot) {
		return "a quote or a comment counts as part of the chroot"
	}
	return ""
}
