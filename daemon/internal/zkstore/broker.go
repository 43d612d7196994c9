package zkstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

type brokerJSON struct {
	Version   int               `json:"version"`
	Host      *string           `json:"host"`
	Port      int32             `json:"port"`
	Endpoints []string          `json:"endpoints"`
	Protocols map[string]string `json:"listener_security_protocol_map"`
	Rack      string            `json:"rack,omitempty"`
	JMXPort   int32             `json:"jmx_port"`
	Timestamp any               `json:"timestamp"`
	Features  struct{}          `json:"features"`
}

func encodeBroker(broker meta.Broker) []byte {
	document := brokerJSON{
		Version: 5, Port: -1, Protocols: map[string]string{}, Rack: broker.Rack, JMXPort: -1, Timestamp: timestampNow(),
	}
	for _, endpoint := range broker.Endpoints {
		document.Endpoints = append(document.Endpoints, endpoint.String())
		document.Protocols[endpoint.Listener] = endpoint.Protocol.String()
		if document.Host == nil && endpoint.Protocol == meta.Plaintext {
			document.Host, document.Port = &endpoint.Host, endpoint.Port
		}
	}
	return encode(document)
}

// DecodeBroker reads a BrokerPath of any version.
func DecodeBroker(id meta.BrokerID, node zkclient.Node) (meta.Broker, error) {
	const what = "broker registration"
	var document brokerJSON
	if err := decode(what, node.Data, &document); err != nil {
		return meta.Broker{}, err
	}
	broker := meta.Broker{ID: id, Epoch: meta.BrokerEpoch(node.Created), Rack: document.Rack}
	if document.Version == 1 && document.Host != nil {
		broker.Endpoints = []meta.Endpoint{{Listener: meta.Plaintext.String(), Host: *document.Host, Port: document.Port}}
		return broker, nil
	}
	if len(document.Endpoints) == 0 {
		return meta.Broker{}, malformed(what, `it has no "endpoints"`)
	}
	for _, text := range document.Endpoints {
		endpoint, err := parseEndpoint(text, document.Protocols)
		if err != nil {
			return meta.Broker{}, malformed(what, "endpoint %q %v", text, err)
		}
		broker.Endpoints = append(broker.Endpoints, endpoint)
	}
	return broker, nil
}

func parseEndpoint(text string, protocols map[string]string) (meta.Endpoint, error) {
	listener, address, _ := strings.Cut(text, "://")
	colon := strings.LastIndexByte(address, ':')
	port, err := strconv.ParseUint(address[colon+1:], 10, 16)
	if colon < 0 || err != nil {
		return meta.Endpoint{}, errors.New("is not LISTENER://host:port")
	}
	// Before version 4, listeners were named after their protocols.
	protocol, known := meta.ParseSecurityProtocol(cmp.Or(protocols[listener], listener))
	if !known {
		return meta.Endpoint{}, errors.New("has no known security protocol")
	}
	host := strings.Trim(address[:colon], "[]")
	return meta.Endpoint{Listener: strings.ToUpper(listener), Host: host, Port: int32(port), Protocol: protocol}, nil
}

// Brokers reads the live brokers, in order of id. A malformed registration
// is logged and left out: nobody could reach that broker.
func (s *Session) Brokers(ctx context.Context) ([]meta.Broker, error) {
	names, nodes, err := s.ReadFolder(ctx, BrokersPath)
	if err != nil {
		return nil, err
	}
	var brokers []meta.Broker
	for i, node := range nodes {
		if !node.Exists {
			continue
		}
		id, badName := strconv.ParseUint(names[i], 10, 31)
		broker, badData := DecodeBroker(meta.BrokerID(id), node)
		if err := cmp.Or(badName, badData); err != nil {
			s.Log().Warn("ignoring a broker registration", "znode", BrokersPath+"/"+names[i], "error", err)
			continue
		}
		brokers = append(brokers, broker)
	}
	slices.SortFunc(brokers, func(a, b meta.Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers, nil
}

// TakenError means that another session has registered the broker id.
type TakenError struct {
	Holder  meta.Broker // without endpoints if the registration is malformed
	Session int64       // zero if the znode is not ephemeral, and so will never go by itself
}

func (e *TakenError) Error() string {
	if len(e.Holder.Endpoints) == 0 {
		return fmt.Sprintf("broker id %d is taken by a malformed znode; delete %s", e.Holder.ID, BrokerPath(e.Holder.ID))
	}
	return fmt.Sprintf("broker id %d is already registered by the broker at %s", e.Holder.ID, e.Holder.Endpoints[0].Address())
}

// Register announces a broker for as long as the session lasts, and returns its epoch.
func (s *Session) Register(ctx context.Context, broker meta.Broker) (meta.BrokerEpoch, error) {
	path, data := BrokerPath(broker.ID), encodeBroker(broker)
	for {
		if err := s.Commit(ctx, zkclient.CreateEphemeral(path, data)); zkclient.Ignore(err, zkclient.ErrExists) != nil {
			return meta.NoBrokerEpoch, err
		}
		// A create yields no zxid. Reading it back also shows who owns the znode.
		node, err := s.LookUp(ctx, path)
		switch {
		case err != nil:
			return meta.NoBrokerEpoch, err
		case !node.Exists:
			continue
		case node.Owner == s.ID():
			return meta.BrokerEpoch(node.Created), nil
		}
		holder, err := DecodeBroker(broker.ID, node)
		if err != nil {
			holder = meta.Broker{ID: broker.ID, Epoch: meta.BrokerEpoch(node.Created)}
		}
		return meta.NoBrokerEpoch, &TakenError{Holder: holder, Session: node.Owner}
	}
}

// EvictSession removes what a dead session of this broker still holds: its
// registration, and /controller. What other sessions hold is left alone.
func (s *Session) EvictSession(ctx context.Context, id meta.BrokerID, session int64) error {
	for {
		// Read first, the epoch guards /controller: an election since would make it someone else's at the same version.
		epoch, err := s.LookUp(ctx, ControllerEpochPath)
		if err != nil {
			return err
		}
		paths := []string{BrokerPath(id), ControllerPath}
		nodes, err := s.GetMany(ctx, paths)
		if err != nil {
			return err
		}
		var ops []zkclient.Op
		for i, node := range nodes {
			if node.Exists && node.Owner == session {
				ops = append(ops, zkclient.Delete(paths[i], node.Version))
			}
		}
		if len(ops) > 0 && epoch.Exists {
			ops = append(ops, zkclient.Check(ControllerEpochPath, epoch.Version))
		}
		// Whatever became of a lost answer, looking again is right; sending the same deletes again might not be.
		if len(ops) == 0 {
			return nil
		}
		if err := s.CommitOnce(ctx, ops); !zkclient.IsAny(err, zkclient.ErrNoNode, zkclient.ErrBadVersion, zkclient.ErrConnectionLost) {
			return err
		}
	}
}

// NextBrokerID returns an id above reservedMax that was never handed out before.
func (s *Session) NextBrokerID(ctx context.Context, reservedMax int32) (meta.BrokerID, error) {
	// The counter is the znode's version. Repeating the write only skips an id.
	version, err := s.Bump(ctx, brokerSequencePath)
	if err != nil {
		return meta.NoBroker, err
	}
	if version > math.MaxInt32-reservedMax {
		return meta.NoBroker, fmt.Errorf("no broker id is left above reserved.broker.max.id=%d; lower it or set broker.id", reservedMax)
	}
	return meta.BrokerID(reservedMax + version), nil
}

const lastRunsPath = klammPath + "/last-runs"

type lastRunJSON struct {
	versionJSON
	Run string `json:"run"`
}

// ReplaceLastRun records the id of a broker's present start. First it gives check the id recorded before, or "" if there
// is none, so that a crash cannot erase that id before it has been acted on. An unreadable one matches no start.
func (s *Session) ReplaceLastRun(ctx context.Context, broker meta.BrokerID, run string, check func(last string) error) error {
	if err := s.Ensure(ctx, klammPath, lastRunsPath); err != nil {
		return err
	}
	path := fmt.Sprint(lastRunsPath, "/", broker)
	node, err := s.LookUp(ctx, path)
	if err != nil {
		return err
	}
	var last lastRunJSON
	if node.Exists {
		if err := decodeSafety("last run", node.Data, &last); err != nil {
			s.Log().Warn("treating this broker's disks as if they were out of date", "znode", path, "error", err)
			last.Run = "unreadable"
		}
	}
	if err := check(last.Run); err != nil {
		return err
	}
	return s.Commit(ctx, zkclient.Replace(path, node, encode(lastRunJSON{versionJSON{safetyFormat}, run})))
}
