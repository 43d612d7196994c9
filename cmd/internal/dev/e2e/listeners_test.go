package e2e

import (
	"net"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

// addSecuredListener gives broker 0 a listener with TLS and SCRAM while it runs, and returns a check that it serves
// those with the password alone. The broker's file must have the stores and password.encoder.secret.
func (c cluster) addSecuredListener(certified settings) (address string, serves func()) {
	address, err := testbed.ReserveAddress()
	must(c.t, err)
	c.run("kafka-configs", "--alter", "--user", "sue", "--add-config", "SCRAM-SHA-512=[password=sue-secret]")
	c.configureFirstBroker("--add-config-file", propertiesFile(c.t, settings{
		"listeners":                      "PLAINTEXT://" + c.Brokers[0].Address + ",OUTSIDE://" + address,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,OUTSIDE:SASL_SSL",

		"listener.name.outside.sasl.enabled.mechanisms":        "SCRAM-SHA-512",
		"listener.name.outside.scram-sha-512.sasl.jaas.config": jaas("SCRAM", "broker", ""),
	}))
	list := func(user string) outcome {
		return execute(c.t, c.tools.Command("kafka-broker-api-versions", "--bootstrap-server", address, "--command-config", propertiesFile(c.t,
			certified.With(settings{"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512", "sasl.jaas.config": jaas("SCRAM", user, "")}))))
	}
	return address, func() {
		c.t.Helper()
		eventually(c.t, func() error { return differs("the exit code", list("sue").code, 0) })
		contains(c.t, list("sue").stdout, address)
		list("stranger").exits(1)
	}
}

func (c cluster) removeSecuredListener(address string) {
	c.configureFirstBroker("--delete-config", "listeners")
	eventually(c.t, func() error {
		connection, err := net.Dial("tcp", address)
		if err == nil {
			must(c.t, connection.Close())
		}
		return differs("the port is closed", err != nil, true)
	})
	eventually(c.t, func() error { return differs("endpoints", registeredEndpoints(c), 1) })
}

func registeredEndpoints(c cluster) int {
	return len(parse[struct{ Endpoints []string }](c.t, c.znodes().text("/brokers/ids/0")).Endpoints)
}

func TestAListenerIsAddedAndRemovedWhileTheBrokerRuns(t *testing.T) {
	t.Parallel()
	certified := certify(t, "broker")["broker"]
	c := newCluster(t, 1, certified, settings{"password.encoder.secret": "encoder-secret"})
	address, serves := c.addSecuredListener(certified)
	serves()
	lacks(t, c.znodes().text("/config/brokers/0"), "broker-secret")
	c.restart(0, nil)
	serves()

	weaken := []string{"--alter", "--broker", "0", "--add-config", "listener.security.protocol.map=[PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT]"}
	contains(t, c.try("kafka-configs", weaken...).exits(1).stderr, "cannot change from SASL_SSL to PLAINTEXT")
	taken := "listeners=[PLAINTEXT://" + c.Brokers[0].Address + ",OUTSIDE://" + shared(t).Brokers[0].Address + "]"
	contains(t, c.try("kafka-configs", "--alter", "--broker", "0", "--add-config", taken).exits(1).stderr, "free the port")
	serves()
	c.removeSecuredListener(address)
}
