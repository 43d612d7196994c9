package e2e

import (
	"strings"
	"testing"

	"klamm/admin/manifest"
)

const everyKindOfObject = `version: 1
owner: shop
prefixes: [shop]
cluster:
  config: {log.retention.ms: 30d}
topics:
  - {name: shop.orders, partitions: 2, replication_factor: 1, config: {cleanup.policy: [delete, compact], min.cleanable.dirty.ratio: 0.50}}
  - {name: shop.spare}
quotas:
  - {user: shop, client: <default>, config: {producer_byte_rate: 10MiB}}
users:
  - {name: shop, password_env: PATH}
`

func (c cluster) applyFile(text string, args ...string) outcome {
	c.t.Helper()
	return c.try("apply", append([]string{file(c.t, text)}, args...)...)
}

// filesConverge takes a cluster of three that is the test's alone.
func filesConverge(c cluster) {
	t, declared := c.t, everyKindOfObject
	foreign := c.createTopic(ids{0})
	c.try("diff", file(t, declared)).exits(3)
	contains(t, c.applyFile(declared, "--dry-run").exits(0).stdout, "Would create shop.orders, shop.spare")
	c.applyFile(declared).exits(0)
	contains(t, c.applyFile(declared).exits(0).stdout, "Nothing changes")
	sent := c.produce("shop.spare", numbered("m", 100, 100))

	c.run("configs", "--alter", "--topic", "shop.orders", "--add-config", "follower.replication.throttled.replicas=*")
	exported := c.run("export")
	contains(t, exported, "log.retention.ms: 30d", "producer_byte_rate: 10MiB", "SCRAM-SHA-512")
	lacks(t, exported, "throttled")
	c.run("diff", file(t, exported))

	declared = strings.Replace(declared, "partitions: 2, replication_factor: 1, config: {", "partitions: 3, replication_factor: 3, config: {min.insync.replicas: 2, ", 1)
	done := parse[manifest.Application](t, c.applyFile(declared, "--throttle", "10MB/s", "--output", "json").exits(0).stdout).Done
	contains(t, done[len(done)-1], "change the settings of shop.orders") // only once there are enough replicas
	for _, replicas := range c.assignment("shop.orders") {
		equal(t, "replicas", len(replicas), 3)
	}

	shorter := strings.Replace(declared, "30d", "1s", 1)
	change := parse[manifest.Difference](t, c.try("diff", file(t, shorter), "--output", "json").exits(3).stdout).Changes[0]
	equal(t, "risk", []any{change.Destructive, change.BytesAtRisk != nil}, []any{"shortens retention", true})
	contains(t, c.applyFile(shorter).exits(1).stderr, "--allow-destructive", "nothing was changed")

	fewer, _, _ := strings.Cut(declared, "  - {name: shop.spare}")
	contains(t, c.applyFile(fewer).exits(0).stderr, "kept without --prune")
	contains(t, c.applyFile(fewer, "--prune").exits(1).stderr, "topic shop.spare", "deletes its records")
	c.holds("shop.spare", sent)
	c.applyFile(fewer, "--prune", "--allow-destructive").exits(0)
	exported = c.run("export")
	contains(t, exported, "shop.orders", foreign)
	for _, gone := range []string{"shop.spare", "quotas:", "users:"} {
		lacks(t, exported, gone)
	}
}

func TestFilesConverge(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) { filesConverge(newCluster(t, 3).via(route)) })
}

func TestApplyChecksEverythingBeforeItsFirstWrite(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	const head = "version: 1\nowner: a\ntopics:\n- {name: would-be-created}\n"
	c.applyFile("version: 1\nowner: a\ntopics: [{name: own, partitions: 2, config: {retention.ms: 30d}}]").exits(0)
	c.applyFile("version: 1\nowner: b\ntopics: [{name: others}]").exits(0)
	c.run("topics", "--create", "--topic", "unowned")
	for rest, want := range map[string]string{
		"- {name: others}":  ":5: topic others: it belongs to b",
		"- {name: unowned}": "--adopt",
		"- {name: own, partitions: 1, config: {retention.ms: 30d}}": "cannot be lowered",
		"- {name: own}": "shortens retention",
		"- {name: own, config: {retention.ms: 30d, cleanup.policy: compact}}":       "clean-up policy",
		"- {name: own, replication_factor: 3, config: {retention.ms: 30d}}":         "larger than the 2 brokers",
		"- {name: new, config: {retension.ms: 1}}":                                  ":5: topic new: ",
		"- {name: new, config: {min.insync.replicas: 2}}":                           "would refuse writes",
		"users: [{name: u, password_env: NOT_SET}]":                                 ":5: user u SCRAM-SHA-512: the variable in password_env is not set",
		"quotas: [{ip: 127.0.0.9, config: {producer_byte_rate: 1}}]":                "none of this entity's quotas",
		"acls: [{principal: 'User:u', operations: [read], resource_type: cluster}]": "No authorizer",
	} {
		contains(t, c.applyFile(head+rest).exits(1).stderr, want)
	}
	lacks(t, c.run("topics", "--list"), "would-be-created")

	c.applyFile("version: 1\nowner: b\ntopics: [{name: others}]", "--release").exits(0)
	c.applyFile(head+"- {name: others}\n- {name: unowned}", "--adopt").exits(0)
	// A topic that is created anew is another, and has no owner.
	c.run("topics", "--delete", "--topic", "unowned")
	c.run("topics", "--create", "--topic", "unowned")
	c.applyFile(head, "--prune").exits(0)
	equal(t, "topics", strings.Fields(c.run("topics", "--list")), []string{"unowned", "would-be-created"})
	contains(t, c.applyFile("version: 1\nowner: a", "--prune").exits(1).stderr, "declare nothing")
}

func TestApplyKeepsTheCallerInAndTakesNothingHiddenForAbsent(t *testing.T) {
	t.Parallel()
	c := newSecuredCluster(t, nil, subject(t))
	const pat = `version: 1
owner: platform
users: [{name: alice, password_file: PASSWORD}]
acls:
  - {principal: 'User:pat', operations: [all], resource_type: topic, resource_name: open., pattern_type: prefixed}
  - {principal: 'User:pat', operations: [describe, describe_configs, ALTER], resource_type: cluster}
`
	declared := strings.Replace(pat, "PASSWORD", file(t, "alice-secret\r\n"), 1)
	c.administer("apply", file(t, declared))
	c.administer("topics", "--create", "--topic", "hidden")
	c.as(c.login("SCRAM-SHA-512", "alice"), "", "topics", "--list").exits(0)
	asPat := func(text string, args ...string) string {
		return c.as(c.login("PLAIN", "pat"), "", "apply", append([]string{file(t, text)}, args...)...).exits(1).stderr
	}
	contains(t, asPat(declared+"topics: [{name: hidden}]"), "topic hidden", "uthoriz")
	contains(t, asPat(declared, "--prune"), "sees only a part")
	contains(t, asPat(declared+"  - {principal: 'User:*', permission: deny, operations: [alter], resource_type: cluster}"), "would lock out this client")
	contains(t, c.as(c.login("PLAIN", "pat"), "", "export").exits(1).stderr, "sees only a part")

	// No check shows that it may not delete, so it stops there.
	declared += "  - {principal: 'User:pat', operations: [describe, describe_configs], resource_type: topic, resource_name: '*'}\n"
	c.administer("apply", file(t, declared+"topics: [{name: closed}]"))
	stopped := c.as(c.login("PLAIN", "pat"), "", "apply", "--prune", file(t, declared+"topics: [{name: open.new}]")).exits(1)
	contains(t, stopped.stdout, "Done: create open.new.", "Not done: delete closed.")

	c.administer("apply", file(t, strings.Replace(declared, ", ALTER", "", 1)), "--prune")
	lacks(t, c.administer("acls", "--list"), "ALTER")
	c.administer("diff", file(t, c.administer("export")))
}
