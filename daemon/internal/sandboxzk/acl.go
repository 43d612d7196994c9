package sandboxzk

import (
	"crypto/sha1"
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"
)

type permissions int32

const (
	mayRead permissions = 1 << iota
	mayWrite
	mayCreate
	mayDelete
	mayAdminister
	mayDoAll = 1<<iota - 1
)

const (
	schemeWorld  = "world"
	schemeDigest = "digest"
	schemeIP     = "ip"
	// schemeAuth, in a request, stands for everyone the sender has authenticated as.
	schemeAuth = "auth"
	anyone     = "anyone"

	digestsMax = 64
)

// grant is one entry of an access control list.
type grant struct {
	permissions permissions
	scheme, id  string
}

var openACL = []grant{{permissions: mayDoAll, scheme: schemeWorld, id: anyone}}

// identity is who a connection has shown itself to be.
type identity struct {
	address netip.Addr
	digests []string
}

func (who *identity) authenticate(scheme string, credential []byte) status {
	switch {
	case scheme == schemeIP:
		return statusOK
	case scheme != schemeDigest || len(who.digests) >= digestsMax:
		return statusAuthFailed
	}
	user, _, _ := strings.Cut(string(credential), ":")
	hash := sha1.Sum(credential)
	if digest := user + ":" + base64.StdEncoding.EncodeToString(hash[:]); !slices.Contains(who.digests, digest) {
		who.digests = append(who.digests, digest)
	}
	return statusOK
}

// may reports whether the list grants any of the wanted permissions.
func (who *identity) may(wanted permissions, acl []grant) bool {
	return slices.ContainsFunc(acl, func(g grant) bool { return g.permissions&wanted != 0 && who.matches(g) })
}

func (who *identity) matches(g grant) bool {
	switch g.scheme {
	case schemeDigest:
		return slices.Contains(who.digests, g.id)
	case schemeIP:
		return parseNetwork(g.id).Contains(who.address)
	}
	return g.scheme == schemeWorld
}

// parseNetwork reads an address or a CIDR range. Anything else gives a prefix that is not valid.
func parseNetwork(text string) netip.Prefix {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen())
	}
	if network, err := netip.ParsePrefix(text); err == nil {
		return network
	}
	return netip.Prefix{}
}

// resolve returns the list to store for a requested one, or nil if that is invalid.
func (who *identity) resolve(requested []grant) (acl []grant) {
	seen := map[grant]bool{}
	for _, g := range requested {
		switch {
		case seen[g]:
		case g.scheme == schemeAuth && len(who.digests) > 0:
			for _, digest := range who.digests {
				acl = append(acl, grant{permissions: g.permissions, scheme: schemeDigest, id: digest})
			}
		case g.scheme == schemeWorld && g.id == anyone,
			g.scheme == schemeDigest && strings.Count(g.id, ":") == 1,
			g.scheme == schemeIP && parseNetwork(g.id).IsValid():
			acl = append(acl, g)
		default:
			return nil
		}
		seen[g] = true
	}
	return acl
}

// visibleACL hides password hashes from all but the node's administrators.
func (who *identity) visibleACL(n *node) []grant {
	if who.may(mayAdminister, n.acl) {
		return n.acl
	}
	masked := slices.Clone(n.acl)
	for i, g := range masked {
		if g.scheme == schemeDigest {
			user, _, _ := strings.Cut(g.id, ":")
			masked[i].id = user + ":x"
		}
	}
	return masked
}

func (d *decoder) acl() []grant {
	return decodeList(d, func(d *decoder) grant {
		return grant{permissions: permissions(d.int32()), scheme: d.string(), id: d.string()}
	})
}

func (e *encoder) acl(acl []grant) {
	e.count(len(acl))
	for _, g := range acl {
		e.int32(int32(g.permissions))
		e.string(g.scheme)
		e.string(g.id)
	}
}
