package maintenance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/api/v1alpha1"
)

func spec(cron string, duration time.Duration, zone string) []v1alpha1.Window {
	return []v1alpha1.Window{{Cron: cron, Duration: metav1.Duration{Duration: duration}, TimeZone: zone}}
}

// spans looks at every minute of three days, and returns in UTC when the windows open and close. It fails if a minute names
// another next opening than the one that comes.
func spans(t *testing.T, windows Windows, firstDay string) (edges []string) {
	from, err := time.Parse(time.DateOnly, firstDay)
	require.NoError(t, err)
	var wasOpen bool
	var promised time.Time
	for now := from; now.Before(from.Add(72 * time.Hour)); now = now.Add(time.Minute) {
		open, next := windows.At(now)
		if open != wasOpen {
			edges = append(edges, now.Format("02 15:04"))
		}
		if !wasOpen && !promised.IsZero() {
			require.True(t, open && promised.Equal(now) || promised.Equal(next), "at %s, %s was promised", now, promised)
		}
		wasOpen, promised = open, next
	}
	return edges
}

// Berlin's clocks skip from 2:00 to 3:00 on 28 March 2027, at 1:00 UTC, and go back from 3:00 to 2:00 on 31 October, at 1:00 UTC.
// New York's go back from 2:00 to 1:00 on 7 November, at 6:00 UTC.
func TestWindowsAcrossAChangeOfTheClocks(t *testing.T) {
	for name, c := range map[string]struct {
		windows  []v1alpha1.Window
		firstDay string
		want     []string
	}{
		"it follows the zone's clock":  {spec("0 4 * * *", time.Hour, "Europe/Berlin"), "2027-03-27", []string{"27 03:00", "27 04:00", "28 02:00", "28 03:00", "29 02:00", "29 03:00"}},
		"a skipped opening opens none": {spec("30 2 * * *", time.Hour, "Europe/Berlin"), "2027-03-27", []string{"27 01:30", "27 02:30", "29 00:30", "29 01:30"}},
		"a repeated one opens once":    {spec("30 2 * * *", 10*time.Minute, "Europe/Berlin"), "2027-10-30", []string{"30 00:30", "30 00:40", "31 00:30", "31 00:40", "01 01:30", "01 01:40"}},
		"also west of Greenwich":       {spec("0 1 * * 0", 10*time.Minute, "America/New_York"), "2027-11-06", []string{"07 05:00", "07 05:10"}},
		"it lasts for real time":       {spec("0 1 * * 0", 3*time.Hour, "Europe/Berlin"), "2027-10-30", []string{"30 23:00", "31 02:00"}},
		"the default is UTC":           {spec("0 2 * * sun", time.Hour, ""), "2027-03-27", []string{"28 02:00", "28 03:00"}},
		"two windows run together":     {append(spec("0 2 * * 0", time.Hour, ""), spec(" 30 2 * * 0 ", time.Hour, " UTC")...), "2027-03-27", []string{"28 02:00", "28 03:30"}},
	} {
		t.Run(name, func(t *testing.T) {
			windows, err := ParseWindows(c.windows)
			require.NoError(t, err)
			assert.Equal(t, c.want, spans(t, windows, c.firstDay))
		})
	}
}

func TestABadWindowIsRefusedWithItsCause(t *testing.T) {
	for cause, windows := range map[string][]v1alpha1.Window{
		"expected exactly 5 fields":     spec("0 0 2 * * *", time.Hour, ""),
		"above maximum (23)":            spec("0 24 * * *", time.Hour, ""),
		"above maximum (6)":             spec("0 2 * * 7", time.Hour, ""),
		"never opens":                   spec("0 2 30 2 *", time.Hour, ""),
		"has no duration":               spec("0 2 * * *", 0, ""),
		"is tied to no time of day":     spec("@every 1h", time.Hour, ""),
		"a time zone in its cron text":  spec("CRON_TZ=UTC", time.Hour, ""),
		`unknown time zone "Berlin"`:    spec("0 2 * * *", time.Hour, "Berlin"),
		`unknown time zone "Local"`:     spec("0 2 * * *", time.Hour, "Local"),
		`unknown time zone "../passwd"`: spec("0 2 * * *", time.Hour, "../passwd"),
	} {
		_, err := ParseWindows(windows)
		assert.ErrorContains(t, err, cause)
	}
}
