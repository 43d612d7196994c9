package meta

import (
	"crypto/sha256"
	"crypto/sha512"
	"hash"
)

// Kafka's bounds on how often a password is hashed.
const (
	SCRAMIterationsMin = 4096
	SCRAMIterationsMax = 16384
)

// SCRAMMechanism is a way to keep and check a password.
type SCRAMMechanism struct {
	Code int8 // in requests
	Name string
	Hash func() hash.Hash
}

// SCRAMMechanisms are those that Kafka has.
var SCRAMMechanisms = []SCRAMMechanism{
	{1, "SCRAM-SHA-256", sha256.New},
	{2, "SCRAM-SHA-512", sha512.New},
}

// SCRAMMechanismOf finds the mechanism that a request names.
func SCRAMMechanismOf(code int8) (SCRAMMechanism, bool) {
	for _, mechanism := range SCRAMMechanisms {
		if mechanism.Code == code {
			return mechanism, true
		}
	}
	return SCRAMMechanism{}, false
}
