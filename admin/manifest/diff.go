package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"klamm/daemon/client"
	"klamm/reassign"
)

// Options are the options of Diff and Apply. Diff heeds only Prune and SetPasswords.
type Options struct {
	Prune            bool // delete what the files' owners have and no longer declare
	SetPasswords     bool // set the password of every user that refers to one, since none can be compared
	Adopt            bool // take over objects that have no owner
	AllowDestructive bool
	DryRun           bool
	// BytesPerSecond throttles the job that changes replication factors; zero does not. Wait returns only when it has ended.
	BytesPerSecond int64
	Wait           bool
	Report         func(reassign.Overview) // may be nil
}

// The actions of a Change.
const (
	create = "create"
	update = "update"
	remove = "delete"
)

// Change is one object that differs.
type Change struct {
	Kind   string `json:"kind"` // setting, topic, acl, quota or user
	Name   string `json:"name"`
	Action string `json:"action"` // create, update or delete
	// Before and After have the values that differ. One is nil if the object is absent.
	Before map[string]string `json:"before"`
	After  map[string]string `json:"after"`
	Source string            `json:"source,omitempty"` // file and line
	// Destructive says how the change can cost records, if it can. BytesAtRisk then estimates them, over all replicas.
	Destructive string `json:"destructive,omitempty"`
	BytesAtRisk *int64 `json:"bytes_at_risk"`
}

// Difference is the result of Diff.
type Difference struct {
	Changes []Change `json:"changes"`
	// Warnings include what Apply would refuse for its owner, or because it cannot be done.
	Warnings []string `json:"warnings"`
}

// change is a Change with its objects, of which one may be nil.
type change struct {
	Change
	have, want *object
}

func (c *change) object() *object { return cmp.Or(c.want, c.have) }

// fault names where the object is declared.
func (c *change) fault(err error) error {
	if c.Source == "" {
		return fmt.Errorf("%v: %w", c.object().objectID, err)
	}
	return fmt.Errorf("%s: %v: %w", c.Source, c.object().objectID, err)
}

// config is what turns the settings before into those after.
func (c *change) config() client.ConfigChange {
	config := client.ConfigChange{Set: settings(c.After)}
	for _, name := range slices.Sorted(maps.Keys(settings(c.Before))) {
		if _, stays := c.After[name]; !stays {
			config.Delete = append(config.Delete, name)
		}
	}
	return config
}

// comparison is files and a cluster side by side.
type comparison struct {
	*observed
	manifest *Manifest
	options  Options
	changes  []*change
	unowned  []*object // declared, and in the cluster without an owner
	refusals []error   // what Apply will not do, whatever its options
	defaults brokerDefaults
}

// Diff compares values. It fails if it cannot read all that the files speak of.
func Diff(ctx context.Context, cluster *client.Cluster, manifest *Manifest, options Options) (Difference, error) {
	c, err := compare(ctx, cluster, manifest, options)
	if err != nil {
		return Difference{}, err
	}
	c.assessRisks(ctx)
	difference := c.difference()
	for _, refusal := range append(c.refusals, c.checkAdoption()) {
		if refusal != nil {
			difference.Warnings = append(difference.Warnings, refusal.Error())
		}
	}
	return difference, nil
}

func (c *comparison) difference() Difference {
	difference := Difference{Changes: []Change{}, Warnings: append([]string{}, c.warnings...)}
	for _, change := range c.changes {
		difference.Changes = append(difference.Changes, change.Change)
	}
	return difference
}

func compare(ctx context.Context, cluster *client.Cluster, manifest *Manifest, options Options) (*comparison, error) {
	if options.Prune {
		if err := manifest.checkPrunable(); err != nil {
			return nil, err
		}
	}
	o, err := observe(ctx, cluster)
	if err != nil {
		return nil, err
	}
	c := &comparison{observed: o, manifest: manifest, options: options}
	if err := c.readWhatMatters(ctx); err != nil {
		return nil, err
	}
	for _, want := range manifest.objects.sorted() {
		if have := c.objects[want.objectID]; have != nil && have.unreadable != nil {
			return nil, have.unreadable
		} else if err := c.compareObject(have, want); err != nil {
			c.refusals = append(c.refusals, (&change{Change: Change{Source: want.source}, want: want}).fault(err))
		}
	}
	c.findUndeclared()
	slices.SortFunc(c.changes, func(a, b *change) int { return a.object().compare(b.object().objectID) })
	return c, nil
}

func (m *Manifest) checkPrunable() error {
	if len(m.empty) > 0 {
		return fmt.Errorf("%s is empty, which may be a mistake, so nothing is pruned; remove the file, or leave out --prune", m.empty[0])
	}
	for _, owner := range slices.Sorted(maps.Keys(m.owners)) {
		if owner != "" && m.owners[owner] == 0 {
			return fmt.Errorf("the files declare nothing for owner %s, so --prune would delete all that it has; delete the last objects by hand", owner)
		}
	}
	return nil
}

// readWhatMatters reads the kinds that the files declare or could prune, so that a team needs no permission for the rest.
func (c *comparison) readWhatMatters(ctx context.Context) error {
	needed := map[kind]bool{}
	var unseen []string
	for id := range c.manifest.objects {
		if needed[id.kind] = true; id.kind == kindTopic {
			if _, absent := c.layout.Topic(id.name); absent != nil {
				unseen = append(unseen, id.name)
			}
		}
	}
	for key, owner := range c.owners {
		if name, _, _ := strings.Cut(key, ":"); c.options.Prune && c.manifest.owners[owner] > 0 {
			needed[kind(name)] = true
		}
	}
	byPrefix := c.options.Prune && c.owners == nil && len(c.manifest.prefixes) > 0
	needed[kindTopic] = needed[kindTopic] || needed[kindSetting] // Topics inherit those.
	for _, k := range kinds {
		if !needed[k] && (!byPrefix || k == kindSetting) {
			continue
		}
		if err := c.read(ctx, k); err != nil && (needed[k] || !errors.Is(err, errNoACLs)) {
			return err
		}
	}
	if c.owners == nil {
		for _, have := range c.objects {
			have.owner = c.manifest.ownerByPrefix(have)
		}
	}
	if len(unseen) > 0 { // A broker leaves out of a list what the caller may not see, and refuses it by name.
		if _, err := c.cluster.Layout(ctx, unseen); err != nil {
			return err
		}
	}
	if needed[kindSetting] || c.options.Prune {
		return c.cluster.CheckAllTopicsVisible(ctx)
	}
	return nil
}

// compareObject notes how an object differs, and returns why that cannot be applied.
func (c *comparison) compareObject(have, want *object) error {
	if have == nil {
		if topic, absent := c.layout.Topic(want.name); want.kind == kindTopic && absent == nil && topic.Internal {
			return errors.New("it is one of the brokers' own; leave it out")
		}
		c.changes = append(c.changes, &change{Change{Kind: string(want.kind), Name: want.name, Action: create, After: want.values, Source: want.source}, nil, want})
		return nil
	}
	before, after := differingValues(have, want)
	if c.options.SetPasswords && want.password != nil {
		before[passwordKey], after[passwordKey] = "(hidden)", "(set again)"
	}
	differs := len(before)+len(after) > 0
	if differs {
		c.changes = append(c.changes, &change{Change{Kind: string(want.kind), Name: want.name, Action: update, Before: before, After: after, Source: want.source}, have, want})
	}
	switch {
	case have.owner != "" && want.owner != "" && have.owner != want.owner:
		return fmt.Errorf("it belongs to %s, not to %s; remove it from the file, or have that owner apply --release", have.owner, want.owner)
	case have.owner == "" && want.owner != "" && (differs || c.owners != nil && have.ownerKey() != ""):
		c.unowned = append(c.unowned, want)
	}
	if want.number(partitionsKey) > 0 && want.number(partitionsKey) < have.number(partitionsKey) {
		return fmt.Errorf("it has %d partitions, which cannot be lowered to %d; a topic is never recreated", have.number(partitionsKey), want.number(partitionsKey))
	} else if after[factorKey] != "" && c.moving[want.name] {
		return errors.New("it is being reassigned; wait for that before changing its replication factor")
	}
	return nil
}

// differingValues compares by meaning. A count that the file leaves out is not managed.
func differingValues(have, want *object) (before, after map[string]string) {
	before, after = map[string]string{}, map[string]string{}
	for key, value := range have.values {
		if _, declared := want.values[key]; !declared && key != partitionsKey && key != factorKey && key != iterationsKey {
			before[key] = value
		}
	}
	for key, value := range want.values {
		current, set := have.values[key]
		if set && (value == current || sameMeaning(want.settingOf(key), value, current)) {
			continue
		}
		if after[key] = value; set {
			before[key] = current
		}
	}
	return before, after
}

func sameMeaning(setting, a, b string) bool {
	asSet := func(list string) []string {
		return slices.Compact(slices.Sorted(strings.SplitSeq(strings.ReplaceAll(list, " ", ""), ",")))
	}
	return *client.Entity{Type: client.Topics}.PreviewSetting(setting, a, &b) == b || strings.HasSuffix(setting, cleanupPolicy) && slices.Equal(asSet(a), asSet(b))
}

func (c *comparison) findUndeclared() {
	var kept []string
	for _, have := range c.objects.sorted() {
		switch {
		case have.owner == "" || c.manifest.owners[have.owner] == 0 || c.manifest.objects[have.objectID] != nil:
		case c.options.Prune:
			c.changes = append(c.changes, &change{Change{Kind: string(have.kind), Name: have.name, Action: remove, Before: have.values}, have, nil})
		default:
			kept = append(kept, have.String())
		}
	}
	if len(kept) > 0 {
		c.warnings = append(c.warnings, "no longer declared, and kept without --prune: "+some(kept))
	}
	if c.options.Prune && c.owners == nil && len(c.manifest.prefixes) == 0 {
		c.warnings = append(c.warnings, "nothing is pruned: the brokers of Apache Kafka know no owners, and the files declare no prefixes")
	}
}

func (c *comparison) checkAdoption() error {
	if len(c.unowned) == 0 {
		return nil
	}
	var names []string
	for _, want := range c.unowned {
		names = append(names, want.String())
	}
	if c.owners == nil {
		return fmt.Errorf("under none of the files' prefixes, so changing them needs --adopt: %s", some(names))
	}
	return fmt.Errorf("without an owner, so apply needs --adopt: %s", some(names))
}

// some names a few, and counts the rest.
func some(names []string) string {
	const namedMax = 5
	if len(names) > namedMax {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:namedMax], ", "), len(names)-namedMax)
	}
	return strings.Join(names, ", ")
}

// of lists the changes of one kind, with any of the actions.
func (c *comparison) of(k kind, actions ...string) []*change {
	return slices.DeleteFunc(slices.Clone(c.changes), func(change *change) bool { return change.Kind != string(k) || !slices.Contains(actions, change.Action) })
}
