package meta

// NoProducerEpoch is the epoch of a producer that has yet to be given one.
const NoProducerEpoch ProducerEpoch = -1

// AbortedTransaction is the stretch of a partition in which one producer's records do not count.
type AbortedTransaction struct {
	Producer ProducerID
	First    Offset // of its first record
	Marker   Offset // of the marker that aborted it
}
