// Package admin manages a cluster's topics and leaders. It works on Klamm and on Apache
// Kafka, through a broker or through ZooKeeper, whichever the client.Cluster was connected to.
//
// Functions return values and never print; the JSON form of those values is what the commands
// print with --output json. Input is checked whole before anything is written, and an error
// lists every fault. A function that changes something returns once every live broker shows
// the change. If the context's deadline comes first, it returns its result along with an
// error that matches client.ErrPending.
package admin
