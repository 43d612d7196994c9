package cli

import (
	"cmp"
)

// checkPerf has what both tools demand.
func (c *consoleFlags) checkPerf(u *usage, countFlag string, count int64) {
	c.check(u)
	for _, required := range []string{"topic", countFlag} {
		if !u.has(required) {
			u.fault("give --%s", required)
		}
	}
	if u.atLeast(countFlag, count, 1); u.has("output") {
		u.fault("this tool prints only Kafka's lines; leave --output out")
	}
	if u.has("print-metrics") {
		c.say("Warning: --print-metrics is ignored, since the Java client's metrics do not exist here.")
	}
}

// asPerfClient changes properties in place, so that the connection has them too.
func asPerfClient(properties map[string]string, role string, defaults map[string]string) map[string]string {
	if properties["client.id"] == "console-"+role {
		properties["client.id"] = "perf-" + role + "-client"
	}
	for name, value := range defaults {
		properties[name] = cmp.Or(properties[name], value)
	}
	return properties
}
