// Package e2e tests the built klamm binary from outside, with real broker processes on loopback.
//
// The files named harness_* hold what the tests share. Those named interop_* need the build tag interop, which also
// moves every test from the sandbox's store to Apache ZooKeeper. docs/development.md shows how to add a test.
package e2e
