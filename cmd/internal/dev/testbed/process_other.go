//go:build !linux

package testbed

import "syscall"

// Only Linux can tie a child to its parent's life. Elsewhere, children are killed on every orderly exit.
func dieWithParent() *syscall.SysProcAttr { return nil }
