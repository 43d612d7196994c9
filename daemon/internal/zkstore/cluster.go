package zkstore

import (
	"context"
	"math"
	"path"
	"strconv"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// noFeatures says that feature versioning is on and nothing is finalized. Kafka 2.8 reads no later version.
const noFeatures = `{"version":1,"status":1,"features":{}}`

type clusterIDJSON struct {
	Version any    `json:"version"` // a string, unlike every other
	ID      string `json:"id"`
}

// ClusterID reads the cluster's id, which is empty if no broker has ever started here.
func (s *Session) ClusterID(ctx context.Context) (string, error) {
	const what = "cluster id"
	node, err := s.LookUp(ctx, clusterIDPath)
	if err != nil || !node.Exists {
		return "", err
	}
	var document clusterIDJSON
	if err := decode(what, node.Data, &document); err != nil {
		return "", heldAt(clusterIDPath, err)
	}
	if document.ID == "" {
		return "", heldAt(clusterIDPath, malformed(what, `it has no "id"`))
	}
	return document.ID, nil
}

// CreateClusterID gives the cluster an id unless it has one, and returns whichever it has.
func (s *Session) CreateClusterID(ctx context.Context) (string, error) {
	if err := s.Ensure(ctx, path.Dir(clusterIDPath)); err != nil {
		return "", err
	}
	// Cluster ids have the form of topic ids.
	proposal := encode(clusterIDJSON{Version: "1", ID: meta.NewTopicID().String()})
	if err := s.Commit(ctx, zkclient.Create(clusterIDPath, proposal)); err != nil && !zkclient.LostRace(err) {
		return "", err
	}
	return s.ClusterID(ctx)
}

type controllerJSON struct {
	Version   int            `json:"version"`
	Broker    *meta.BrokerID `json:"brokerid"`
	Timestamp any            `json:"timestamp"`
}

func encodeController(id meta.BrokerID) []byte {
	return encode(controllerJSON{Version: 1, Broker: &id, Timestamp: timestampNow()})
}

// DecodeController reads ControllerPath.
func DecodeController(data []byte) (meta.BrokerID, error) {
	const what = "controller registration"
	var document controllerJSON
	if err := decode(what, data, &document); err != nil {
		return meta.NoBroker, err
	}
	if document.Broker == nil {
		return meta.NoBroker, malformed(what, `it has no "brokerid"`)
	}
	return *document.Broker, nil
}

func decodeControllerEpoch(data []byte) (meta.ControllerEpoch, error) {
	epoch, err := strconv.ParseUint(strings.TrimSpace(string(data)), 10, 31)
	if err != nil || epoch == math.MaxInt32 {
		return 0, malformed("controller epoch", "%.40q is not a number that can be raised; set it above the last epoch in the brokers' logs", data)
	}
	return meta.ControllerEpoch(epoch), nil
}

// EnsureFeatures creates /feature, as a new Kafka cluster's first controller does, unless it exists.
func (s *Session) EnsureFeatures(ctx context.Context, fence Fence) error {
	return zkclient.Ignore(s.CommitFenced(ctx, fence, []zkclient.Op{zkclient.Create(featuresPath, []byte(noFeatures))}), zkclient.ErrExists, zkclient.ErrOutcomeUnknown)
}
