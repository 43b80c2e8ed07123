// Package teardown is the vocabulary of a removal, and its decisions as pure functions.
//
// Types with JSON tags are stored in workflow histories and on Machines: add fields, never rename one.
package teardown
