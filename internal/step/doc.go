// Package step is the engine that carries out the steps of a run.
//
// A step only reads and decides: it is a [Func] from a [View] to a [Decision]. One [Runner] acts. It reads and
// authorises the Machine, reads it again before each change, keeps the Leases, and reports what blocks. A plan calls
// the same Func, and assumes each action's effect instead of applying it, so a plan cannot drift from a run.
//
// Nothing here knows Temporal. Package activities repeats [Execution.Pass] until the step ends.
package step
