package client

import (
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"klamm/daemon/internal/wire"
)

// withOwnRequests lets the library send Klamm's requests as well as Kafka's.
func withOwnRequests() kgo.Opt {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(wire.DescribeJobs), 0)
	versions.SetMaxKeyVersion(int16(wire.AlterJobs), 0)
	return kgo.MaxVersions(versions)
}
