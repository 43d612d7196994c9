package vfs

// ReserveBytes is what a broker keeps free on a volume: a twentieth of it, and at most 1 GiB. Indexes,
// checkpoints and snapshots go there, without which retention could not make room again.
func ReserveBytes(totalBytes int64) int64 { return min(totalBytes/20, 1<<30) }

// RoomBytes is how much more a volume takes in records. Brokers and the check of a plan both go by it.
func RoomBytes(totalBytes, usableBytes int64) int64 {
	return max(usableBytes-ReserveBytes(totalBytes), 0)
}
