package check

import (
	"slices"
	"time"

	"github.com/decom/decom/lab/journal"
)

const (
	// LongestOutage is how long a member may be listed while its API server is down. It covers the helper's two minutes
	// and the kubelet's back-off.
	LongestOutage = 4 * time.Minute
	// ServingAfter is how long a restarted API server must have run to count as back. A helper kills it far sooner.
	ServingAfter = 10 * time.Second
)

// apiServers checks a run whose Cluster asks for the machine's API server to be stopped.
func (j *judge) apiServers() {
	exits := j.events.of(journal.APIServerExited)
	if len(exits) > 0 {
		j.detachedBy(exits[0])
		j.drainedBy(exits[0], j.events.until(exits[0].Time.Add(watchLag)))
	}
	for _, exit := range timeline(j.Journal).of(journal.APIServerExited) {
		if exit.Node != j.VMName && exit.Time.After(j.Asked) {
			j.addViolation(Target, "the API server of %s exited", exit.Node)
		}
	}
	end := j.At
	if removals := j.events.of(journal.MemberRemoved); len(removals) > 0 {
		end = removals[0].Time
		if j.MustStop && len(exits.until(end)) == 0 {
			j.addViolation(Order, "the member left etcd under its running API server")
		}
	}
	if outage := j.events.until(end).longestOutage(end); outage > LongestOutage {
		j.addViolation(Serves, "its API server was down for %s while etcd listed its member", outage.Round(time.Second))
	}
}

// longestOutage returns the longest time for which a machine's API server did not serve, up to the end.
func (t timeline) longestOutage(end time.Time) (longest time.Duration) {
	events := append(t.of(journal.APIServerExited, journal.APIServerRestarted), journal.Entry{Time: end})
	var since time.Time
	for i, event := range events[:len(events)-1] {
		next := events[i+1].Time
		if event.Kind == journal.APIServerRestarted && next.Sub(event.Time) >= ServingAfter {
			since = time.Time{}
			continue
		}
		if since.IsZero() {
			since = event.Time
		}
		longest = max(longest, next.Sub(since))
	}
	return longest
}

func (j *judge) helpers() {
	if slices.Contains(j.HelperNodes, j.NodeName) {
		j.addViolation(Marks, "the Pod that was to stop its API server remains")
	}
}
