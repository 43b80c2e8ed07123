// Package steps has the decisions that several machine APIs share. Each subpackage builds one complete step.Set from
// them, and package sets gathers those.
package steps
