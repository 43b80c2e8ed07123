// Package steps holds the decisions that all machine APIs share.
package steps
