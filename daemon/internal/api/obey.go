package api

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
)

// commandIsFull is the Type of a request that holds the controller's whole state, not only what changed.
const commandIsFull = 2

// command is what each of the controller's requests says of its sender and its addressee.
type command struct {
	controller      int32
	controllerEpoch int32
	brokerEpoch     int64
	fromKRaft       bool
}

// obey carries out a command, unless it is from a deposed controller or for an earlier life of this broker.
func (h *Handler) obey(c command, carryOut func()) error {
	h.obeying.Lock()
	defer h.obeying.Unlock()
	var err error
	switch addressee := meta.BrokerEpoch(c.brokerEpoch); {
	case c.fromKRaft:
		err = meta.Refuse(kerr.InvalidRequest, "it comes from a KRaft controller, and this broker takes no part in a migration")
	case addressee != meta.NoBrokerEpoch && addressee < h.Replicas.BrokerEpoch():
		err = meta.Refuse(kerr.StaleBrokerEpoch, "it is for broker epoch %d, and this is %d", addressee, h.Replicas.BrokerEpoch())
	case meta.ControllerEpoch(c.controllerEpoch) < h.controllerEpoch:
		err = meta.Refuse(kerr.StaleControllerEpoch, "it is from controller epoch %d, and this is %d", c.controllerEpoch, h.controllerEpoch)
	}
	if err != nil {
		h.Log.Info("ignoring a controller's request", "controller", c.controller, "because", err)
		return err
	}
	h.controllerEpoch = meta.ControllerEpoch(c.controllerEpoch)
	carryOut()
	return nil
}

// rolesChanged tells the parts whose work depends on which partitions this broker leads and follows.
func (h *Handler) rolesChanged(outcomes []replica.Outcome) {
	h.Fetchers.Update(outcomes)
	h.Groups.Update(outcomes)
	h.Transactions.Update(outcomes)
}
