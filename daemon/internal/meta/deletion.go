package meta

// ReplicaDeletion records that some of a broker's replicas are garbage, because their topic was deleted
// or a move has finished. A broker deletes a log only on this record or on the controller's order.
type ReplicaDeletion struct {
	Broker  BrokerID
	Topic   string
	TopicID TopicID
	// Moved maps each partition that was moved away to its first leader epoch without the broker.
	// It is empty if the whole topic was deleted.
	Moved map[int32]LeaderEpoch
}
