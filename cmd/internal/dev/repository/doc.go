// Package repository holds only tests: of the layout, of the direction of imports, and of what the public packages
// promise.
package repository
