package auth

import (
	"strings"
	"testing"
)

const digestChallenge = `realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8`

func TestDigestMD5FollowsTheExampleOfItsRFC(t *testing.T) {
	session := &digestSession{digestLogin: digestLogin{"chris", "secret"}, uri: "imap/elwood.innosoft.com", nonce: "OA6MHXh6VqTrRk"}
	if _, answer, err := session.Challenge([]byte(digestChallenge)); err != nil || !strings.Contains(string(answer), "response=d388dad90d4bbd760a152321f2143af7") {
		t.Errorf("got %s and %v", answer, err)
	}
	for proof, genuine := range map[string]bool{"rspauth=ea40f60335c427b5527b84dbabcdfffd": true, "rspauth=0": false, "": false} {
		if done, _, err := session.Challenge([]byte(proof)); done != genuine || (err == nil) != genuine {
			t.Errorf("%q gave %t and %v", proof, done, err)
		}
	}
}

func FuzzDigestChallenges(f *testing.F) {
	f.Add([]byte(digestChallenge))
	f.Fuzz(func(t *testing.T, challenge []byte) {
		if done, _, _ := (&digestSession{}).Challenge(challenge); done {
			t.Error("a server got by without its proof")
		}
	})
}
