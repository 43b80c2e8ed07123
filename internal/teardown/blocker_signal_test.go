package teardown

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyAChangedBlockerIsSignalled(t *testing.T) {
	now, blocker := time.Now(), &Blocker{Reason: ReasonEviction, What: "cannot evict a"}
	var last LastSignal
	require.False(t, last.Due(nil, now), "a smooth step sends nothing")
	require.True(t, last.Due(blocker, now))

	last, now = last.After(blocker, now), now.Add(time.Second)
	require.False(t, last.Due(&Blocker{Reason: ReasonEviction, What: "cannot evict a", Since: now}, now.Add(time.Hour)))
	require.True(t, last.Due(&Blocker{Reason: ReasonEviction, What: "cannot evict b"}, now))
	require.True(t, last.Due(nil, now))

	last.Count = 1000
	require.False(t, last.Due(nil, last.At.Add(longestGap-time.Second)))
	require.True(t, last.Due(nil, last.At.Add(longestGap)), "a change is signalled late, but is never lost")
}
