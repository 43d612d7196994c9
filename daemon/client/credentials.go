package client

import (
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

var credentialSyntax = regexp.MustCompile(`(?s)^(?:iterations=(-?\d+),)?password=(.+)$`)

// hasCredentials is true of a misspelt one too, lest its password be taken for a bad number and be quoted.
func (change ConfigChange) hasCredentials() bool {
	return slices.ContainsFunc(slices.AppendSeq(slices.Clone(change.Delete), maps.Keys(change.Set)), func(name string) bool {
		return strings.HasPrefix(strings.ToUpper(name), "SCRAM")
	})
}

// configureUser salts passwords here, so they never leave this process.
func (c *Cluster) configureUser(ctx context.Context, user string, change ConfigChange, options ConfigureOptions) (notSet []string, err error) {
	describe := func() kmsg.Request {
		return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: user}}}
	}
	var held map[int8]int32
	if len(change.Delete) > 0 {
		if held, err = iterationsOf(c.Request(ctx, describe())); err != nil {
			return nil, err
		}
	}
	request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
	wanted := map[int8]int32{} // iterations by mechanism; 0 for none
	var faults *multierror.Error
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(change.Set)), change.Delete) {
		i := slices.IndexFunc(meta.SCRAMMechanisms, func(mechanism meta.SCRAMMechanism) bool { return mechanism.Name == name })
		if i < 0 {
			faults = multierror.Append(faults, meta.Refuse(kerr.InvalidConfig, "a user's credentials are SCRAM-SHA-256=[password=...] and SCRAM-SHA-512=[password=...], not %s; change quotas in a command of their own", name))
			continue
		}
		switch mechanism := meta.SCRAMMechanisms[i]; {
		case !slices.Contains(change.Delete, name):
			upsertion, err := saltPassword(user, mechanism, change.Set[name])
			faults = multierror.Append(faults, err)
			request.Upsertions, wanted[mechanism.Code] = append(request.Upsertions, upsertion), upsertion.Iterations
		case held[mechanism.Code] == 0:
			notSet = append(notSet, name)
		default:
			deletion := kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: user, Mechanism: mechanism.Code}
			request.Deletions, wanted[mechanism.Code] = append(request.Deletions, deletion), 0
		}
	}
	if err := faults.ErrorOrNil(); err != nil || options.DryRun || len(wanted) == 0 {
		return notSet, err
	}
	response, err := c.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, result := range response.(*kmsg.AlterUserSCRAMCredentialsResponse).Results {
		if err := Refusal(result.ErrorCode, result.ErrorMessage); err != nil {
			return nil, err
		}
	}
	layout, err := c.Layout(ctx, []string{})
	if err != nil {
		return notSet, err
	}
	return notSet, c.awaitBrokers(ctx, layout.BrokerIDs(), describe, func(response kmsg.Response) (bool, error) {
		shown, err := iterationsOf(response, nil)
		if errors.Is(err, kerr.ClusterAuthorizationFailed) {
			return true, nil // we may write to ZooKeeper, but not look
		}
		for mechanism, iterations := range wanted {
			if shown[mechanism] != iterations {
				return false, err
			}
		}
		return true, err
	})
}

func saltPassword(user string, mechanism meta.SCRAMMechanism, credential string) (kmsg.AlterUserSCRAMCredentialsRequestUpsertion, error) {
	upsertion := kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: user, Mechanism: mechanism.Code, Salt: []byte(rand.Text())}
	parts := credentialSyntax.FindStringSubmatch(credential)
	if parts == nil {
		return upsertion, meta.Refuse(kerr.UnacceptableCredential, "write %s as [password=SECRET] or [iterations=8192,password=SECRET]", mechanism.Name)
	}
	iterations := meta.SCRAMIterationsMin
	var err error
	if parts[1] != "" && parts[1] != "-1" { // Kafka's way to ask for the default
		iterations, err = strconv.Atoi(parts[1])
	}
	if err != nil || iterations < meta.SCRAMIterationsMin || iterations > meta.SCRAMIterationsMax {
		return upsertion, meta.Refuse(kerr.UnacceptableCredential, "%s: iterations must be from %d to %d, not %s", mechanism.Name, meta.SCRAMIterationsMin, meta.SCRAMIterationsMax, parts[1])
	}
	upsertion.Iterations = int32(iterations)
	upsertion.SaltedPassword, err = pbkdf2.Key(mechanism.Hash, parts[2], upsertion.Salt, iterations, mechanism.Hash().Size())
	return upsertion, err
}

// iterationsOf reads one user's description, by mechanism.
func iterationsOf(response kmsg.Response, err error) (map[int8]int32, error) {
	if err != nil {
		return nil, err
	}
	described := response.(*kmsg.DescribeUserSCRAMCredentialsResponse)
	iterations := map[int8]int32{}
	for _, result := range described.Results {
		if result.ErrorCode != 0 && result.ErrorCode != kerr.ResourceNotFound.Code {
			return nil, fmt.Errorf("user %s: %w", result.User, Refusal(result.ErrorCode, result.ErrorMessage))
		}
		for _, info := range result.CredentialInfos {
			iterations[info.Mechanism] = info.Iterations
		}
	}
	return iterations, Refusal(described.ErrorCode, described.ErrorMessage)
}
