package metaops

import (
	"context"
	"crypto/hmac"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

// DescribeUserSCRAMCredentials tells which credentials users have, and nothing that would help
// to guess a password. A request that names no user is about all who have one.
func (o Ops) DescribeUserSCRAMCredentials(ctx context.Context, request *kmsg.DescribeUserSCRAMCredentialsRequest) *kmsg.DescribeUserSCRAMCredentialsResponse {
	response := &kmsg.DescribeUserSCRAMCredentialsResponse{Version: request.Version}
	names := meta.Map(request.Users, func(user kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return user.Name })
	err := o.Session.Sync(ctx)
	if err == nil && len(names) == 0 {
		names, err = o.Session.Users(ctx)
	}
	if err != nil {
		response.ErrorCode, response.ErrorMessage = outcome(err)
		return response
	}
	users, repeated := distinct(names, func(name string) string { return name })
	for _, user := range users {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user}
		result.CredentialInfos, err = o.credentialsOf(ctx, user)
		switch {
		case repeated[user]:
			result.CredentialInfos, err = nil, meta.Refuse(kerr.DuplicateResource, "User '%s' appears more than once in the request; name it once.", user)
		case err != nil || len(result.CredentialInfos) > 0:
		case len(request.Users) == 0:
			continue
		default:
			err = meta.Refuse(kerr.ResourceNotFound, "User '%s' has no SCRAM credential.", user)
		}
		result.ErrorCode, result.ErrorMessage = outcome(err)
		response.Results = append(response.Results, result)
	}
	return response
}

type credentialInfo = kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo

func (o Ops) credentialsOf(ctx context.Context, user string) ([]credentialInfo, error) {
	if checkUserName(user) != nil {
		return nil, nil // nobody can have this name
	}
	stored, err := o.Session.EntityConfig(ctx, zkstore.UserEntity(user))
	if err != nil {
		return nil, err
	}
	var infos []credentialInfo
	for _, mechanism := range meta.SCRAMMechanisms {
		if text, found := stored[mechanism.Name]; found {
			credential, err := zkstore.DecodeSCRAMCredential(text)
			if err != nil {
				return nil, fmt.Errorf("%s of user '%s': %w; set it again", mechanism.Name, user, err)
			}
			infos = append(infos, credentialInfo{Mechanism: mechanism.Code, Iterations: int32(credential.Iterations)})
		}
	}
	return infos, nil
}

// credentialEdit sets one credential of a user or, if upsertion is nil, deletes it.
type credentialEdit struct {
	mechanism int8
	upsertion *kmsg.AlterUserSCRAMCredentialsRequestUpsertion
}

// AlterUserSCRAMCredentials makes all of a user's changes, or none.
func (o Ops) AlterUserSCRAMCredentials(ctx context.Context, request *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	var users []string
	edits := map[string][]credentialEdit{}
	note := func(user string, edit credentialEdit) {
		if edits[user] == nil {
			users = append(users, user)
		}
		edits[user] = append(edits[user], edit)
	}
	for _, deletion := range request.Deletions {
		note(deletion.Name, credentialEdit{mechanism: deletion.Mechanism})
	}
	for _, upsertion := range request.Upsertions {
		note(upsertion.Name, credentialEdit{upsertion.Mechanism, &upsertion})
	}
	response := &kmsg.AlterUserSCRAMCredentialsResponse{Version: request.Version}
	for _, user := range users {
		err := checkUserName(user)
		if err == nil {
			err = o.Session.UpdateEntityConfig(ctx, zkstore.UserEntity(user), func(stored map[string]string) (map[string]string, error) {
				return editCredentials(user, stored, edits[user])
			})
		}
		result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: user}
		result.ErrorCode, result.ErrorMessage = outcome(err)
		response.Results = append(response.Results, result)
	}
	return response
}

// fitsZnode is false of the names that no escaping can make a znode's.
func fitsZnode(name string) bool { return name != "" && name != "." && name != ".." }

func checkUserName(user string) error {
	if !fitsZnode(user) {
		return meta.Refuse(kerr.UnacceptableCredential, "%q cannot be a user's name; choose another.", user)
	}
	return nil
}

func editCredentials(user string, stored map[string]string, edits []credentialEdit) (map[string]string, error) {
	_, repeated := distinct(edits, func(edit credentialEdit) int8 { return edit.mechanism })
	wanted := maps.Clone(stored)
	for _, edit := range edits {
		mechanism, known := meta.SCRAMMechanismOf(edit.mechanism)
		_, held := stored[mechanism.Name]
		switch given := edit.upsertion; {
		case !known:
			return nil, meta.Refuse(kerr.UnsupportedSaslMechanism, "Mechanism %d is neither SCRAM-SHA-256 nor SCRAM-SHA-512.", edit.mechanism)
		case repeated[edit.mechanism]:
			return nil, meta.Refuse(kerr.DuplicateResource, "The %s credential of user '%s' is changed twice in the request; change it once.", mechanism.Name, user)
		case given == nil && !held:
			return nil, meta.Refuse(kerr.ResourceNotFound, "User '%s' has no %s credential to delete.", user, mechanism.Name)
		case given == nil:
			delete(wanted, mechanism.Name)
		case given.Iterations < meta.SCRAMIterationsMin || given.Iterations > meta.SCRAMIterationsMax:
			return nil, meta.Refuse(kerr.UnacceptableCredential, "Iterations must be from %d to %d, not %d.", meta.SCRAMIterationsMin, meta.SCRAMIterationsMax, given.Iterations)
		case len(given.Salt) == 0 || len(given.SaltedPassword) != mechanism.Hash().Size():
			return nil, meta.Refuse(kerr.UnacceptableCredential, "%s needs a salt, and a salted password of %d bytes.", mechanism.Name, mechanism.Hash().Size())
		default:
			wanted[mechanism.Name] = deriveCredential(mechanism, given).Encode()
		}
	}
	return wanted, nil
}

// deriveCredential follows section 3 of RFC 5802.
func deriveCredential(mechanism meta.SCRAMMechanism, given *kmsg.AlterUserSCRAMCredentialsRequestUpsertion) zkstore.SCRAMCredential {
	key := func(label string) []byte {
		mac := hmac.New(mechanism.Hash, given.SaltedPassword)
		mac.Write([]byte(label))
		return mac.Sum(nil)
	}
	stored := mechanism.Hash()
	stored.Write(key("Client Key"))
	return zkstore.SCRAMCredential{Salt: given.Salt, StoredKey: stored.Sum(nil), ServerKey: key("Server Key"), Iterations: int(given.Iterations)}
}
