package daemon

import (
	"fmt"
	"strings"

	"klamm/daemon/internal/config"
)

// ConfigFinding is something wrong with a broker's settings.
type ConfigFinding struct {
	// Code is invalid (the broker would not start), unknown-setting or impossible-pair.
	Code    string `json:"code"`
	Message string `json:"message"`
}

// CheckConfig lists everything that is wrong with a broker's properties. It looks at no disk
// and no cluster.
func CheckConfig(properties map[string]string) []ConfigFinding {
	findings := []ConfigFinding{}
	faults, broker := config.Audit(properties)
	for _, fault := range faults {
		findings = append(findings, ConfigFinding{"invalid", fault.Error()})
	}
	if strings.TrimSpace(properties["zookeeper.connect"]) == "" {
		findings = append(findings, ConfigFinding{"invalid", "zookeeper.connect is not set; name the ZooKeeper servers"})
	}
	for _, unknown := range broker.Unknown() {
		findings = append(findings, ConfigFinding{"unknown-setting", fmt.Sprintf("%s is no setting, and would be ignored", unknown)})
	}
	for _, contradiction := range broker.Contradictions() {
		findings = append(findings, ConfigFinding{"impossible-pair", contradiction})
	}
	return findings
}
