package auth

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Standing is what decides access besides the ACLs. Only a Klamm broker tells it.
type Standing struct {
	Caller        *Client     `json:"caller"`
	Controller    *Client     `json:"controller"`
	SuperUsers    []Principal `json:"super_users"`
	OpenByDefault bool        `json:"open_by_default"`
}

// UnknownStanding assumes the worst: that nobody is a super user, and that everyone relies on what is open by default.
var UnknownStanding = Standing{OpenByDefault: true}

// Standing describes this authorizer to a caller. The controller may be nil.
func (a *Authorizer) Standing(caller Client, controller *Client) Standing {
	return Standing{&caller, controller, slices.Sorted(maps.Keys(a.superUsers)), a.openByDefault}
}

func (s Standing) with(acls ACLs) *Authorizer {
	a := &Authorizer{superUsers: map[Principal]bool{}, openByDefault: s.OpenByDefault}
	for _, user := range s.SuperUsers {
		a.superUsers[user] = true
	}
	a.current.Store(&ruleset{rules: map[Pattern][]rule{}})
	a.Update(acls)
	return a
}

// CheckLockout fails if a change of the ACLs takes from the brokers, or may take, what they need to work together.
// With ofCaller it does the same for the caller's right to manage the cluster and the topics.
func (s Standing) CheckLockout(before, after ACLs, ofCaller bool, topics []string) error {
	c := aclChange{s.with(before), s.with(after)}
	// Brokers may each have a principal of their own, so whoever may act as one now counts as one.
	faults := c.checkHolders(kmsg.ACLOperationClusterAction, s.Controller == nil, "the brokers")
	if s.Controller != nil {
		faults = errors.Join(faults, c.check(*s.Controller, kmsg.ACLOperationClusterAction, kmsg.ACLResourceTypeCluster, ClusterName, "the brokers"))
	}
	switch {
	case !ofCaller:
		return faults
	case s.Caller == nil:
		return errors.Join(faults, c.checkHolders(kmsg.ACLOperationAlter, true, "this client"))
	}
	for _, operation := range []kmsg.ACLOperation{kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe} {
		if err := c.check(*s.Caller, operation, kmsg.ACLResourceTypeCluster, ClusterName, "this client"); err != nil {
			return errors.Join(faults, err)
		}
	}
	for _, topic := range topics {
		for _, operation := range []kmsg.ACLOperation{kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs} {
			if err := c.check(*s.Caller, operation, kmsg.ACLResourceTypeTopic, topic, "this client"); err != nil {
				return errors.Join(faults, err)
			}
		}
	}
	return faults
}

type aclChange struct{ before, after *Authorizer }

func (c aclChange) check(client Client, operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name, who string) error {
	if c.before.Allows(client, operation, kind, name) && !c.after.Allows(client, operation, kind, name) {
		return fmt.Errorf("the ACLs would lock out %s: %s loses %v on %s; allow it in the files", who, client.Principal, operation, name)
	}
	return nil
}

// checkHolders goes by everyone whom an ACL on the cluster names. If it is unknown who needs the operation, it may also be
// someone whom none names, which is no fault once the operation is given to somebody by name.
func (c aclChange) checkHolders(operation kmsg.ACLOperation, unknown bool, who string) error {
	allows := func(a *Authorizer, client Client) bool {
		return a.Allows(client, operation, kmsg.ACLResourceTypeCluster, ClusterName)
	}
	stranger, granted := Client{Principal: "User:\x00"}, false
	for _, client := range slices.Concat(c.before.namedOnCluster(), c.after.namedOnCluster()) {
		byName := !allows(c.before, stranger) || unknown && c.after.current.Load().judge(client, operation, kmsg.ACLResourceTypeCluster, ClusterName) == denied
		if byName && allows(c.before, client) && !allows(c.after, client) {
			return fmt.Errorf("the ACLs may lock out %s: %s loses %v on the cluster; if that is meant, make this one change with kafka-acls", who, client.Principal, operation)
		}
		granted = granted || allows(c.after, client)
	}
	if unknown && !granted && allows(c.before, stranger) && !allows(c.after, stranger) {
		return fmt.Errorf("the ACLs may lock out %s: they close the cluster, and allow nobody %v on it; allow it in the files", who, operation)
	}
	return nil
}

func (a *Authorizer) namedOnCluster() (clients []Client) {
	for _, kind := range []kmsg.ACLResourcePatternType{kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed} {
		for _, rule := range a.current.Load().rules[Pattern{kmsg.ACLResourceTypeCluster, ClusterName, kind}] {
			clients = append(clients, Client{rule.Principal, rule.address})
		}
	}
	return clients
}
