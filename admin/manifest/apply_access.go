package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/admin"
	"klamm/daemon/client"
)

// The steps for ACLs, quotas and users.

func (a *applier) checkLockout(ctx context.Context) error {
	if len(a.of(kindACL, create, remove)) == 0 {
		return nil
	}
	var before, added, after []kmsg.CreateACLsRequestCreation
	removed := map[*object]bool{}
	for _, change := range a.of(kindACL, create, remove) {
		if removed[change.have] = true; change.want != nil {
			added = append(added, creationOf(change.want.acl))
		}
	}
	for _, have := range a.objects.sorted() {
		if have.kind == kindACL {
			if before = append(before, creationOf(have.acl)); !removed[have] {
				after = append(after, creationOf(have.acl))
			}
		}
	}
	var topics []string
	for _, want := range a.manifest.objects.sorted() {
		if want.kind == kindTopic {
			topics = append(topics, want.name)
		}
	}
	return a.cluster.CheckLockout(ctx, before, append(after, added...), topics)
}

// byDenial sets apart the ACLs of the resources on which some of them deny. A resource's ACLs change in one write.
func byDenial(changes []*change) (denying, others []admin.ACL) {
	resourceOf := func(acl admin.ACL) admin.ACL {
		return admin.ACL{ResourceType: acl.ResourceType, ResourceName: acl.ResourceName, PatternType: acl.PatternType}
	}
	denies := map[admin.ACL]bool{}
	for _, change := range changes {
		if acl := change.object().acl; acl.Permission == kmsg.ACLPermissionTypeDeny {
			denies[resourceOf(acl)] = true
		}
	}
	for _, change := range changes {
		if acl := change.object().acl; denies[resourceOf(acl)] {
			denying = append(denying, acl)
		} else {
			others = append(others, acl)
		}
	}
	return denying, others
}

func (a *applier) addACLs() {
	denying, others := byDenial(a.of(kindACL, create))
	a.changeACLs("add", admin.AddACLs, denying, others)
}

func (a *applier) removeACLs() {
	denying, others := byDenial(a.of(kindACL, remove))
	// A filter that has every field selects that ACL alone. Its denials go last even within a resource.
	slices.SortStableFunc(denying, func(x, y admin.ACL) int { return int(y.Permission) - int(x.Permission) })
	a.changeACLs("remove", admin.RemoveACLs, others, denying)
}

func (a *applier) changeACLs(verb string, change func(context.Context, *client.Cluster, []admin.ACL, bool) (admin.ACLs, error), groups ...[]admin.ACL) {
	for _, acls := range groups {
		if len(acls) == 0 {
			continue
		}
		a.add(verb+" "+counted(len(acls), "ACL"), func(ctx context.Context, dryRun bool) error {
			if dryRun { // Kafka has no way to check one. Reading the files has.
				return nil
			}
			_, err := change(ctx, a.cluster, acls, false)
			return err
		})
	}
}

// configureEntities sees to quotas before a user can log in, and removes them after.
func (a *applier) configureEntities(actions ...string) {
	changes := slices.Concat(a.of(kindQuota, actions...), a.of(kindUser, actions...))
	if slices.Contains(actions, remove) {
		slices.Reverse(changes)
	}
	for _, change := range changes {
		a.add(fmt.Sprint(change.Action, " ", change.object().objectID), func(ctx context.Context, dryRun bool) error {
			config, err := change.entityConfig()
			if err == nil {
				_, err = a.cluster.Configure(ctx, change.object().entity, config, client.ConfigureOptions{DryRun: dryRun})
			}
			if err != nil && dryRun {
				return change.fault(err)
			}
			return err
		})
	}
}

func (c *change) entityConfig() (client.ConfigChange, error) {
	switch user := c.object(); {
	case user.kind != kindUser:
		return c.config(), nil
	case c.Action == remove:
		return client.ConfigChange{Delete: []string{user.mechanism}}, nil
	case user.password == nil:
		return client.ConfigChange{}, errors.New("this needs its password; give password_file or password_env")
	}
	iterations := c.want.number(iterationsKey)
	if iterations == 0 && c.have != nil {
		iterations = c.have.number(iterationsKey)
	}
	password, err := c.want.password()
	return client.ConfigChange{Set: map[string]string{c.want.mechanism: fmt.Sprintf("iterations=%d,password=%s", cmp.Or(iterations, -1), password)}}, err
}
