package maintenance

import (
	"fmt"
	"strings"
	"time"
	// The image has no zone files.
	_ "time/tzdata"

	"github.com/robfig/cron/v3"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
)

// WindowLayout is how an opening is shown, by the clock of its own zone.
const WindowLayout = "Mon 2006-01-02 15:04 MST"

// Windows are the times in which a machine may be begun. With none, any time will do.
//
// A window opens by the clock of its zone, and lasts for real time. So an opening that a change of the clocks skips does not
// take place, and one that it repeats takes place only the first time.
type Windows []window

type window struct {
	opens    cron.Schedule
	duration time.Duration
	zone     *time.Location
}

// ParseWindows returns a teardown.Blocker that names the first fault.
func ParseWindows(specs []v1alpha1.Window) (Windows, error) {
	var all Windows
	for _, spec := range specs {
		w, err := parseWindow(spec)
		if err != nil {
			return nil, err
		}
		all = append(all, w)
	}
	return all, nil
}

func parseWindow(spec v1alpha1.Window) (w window, err error) {
	const cronFix = `give minute, hour, day of the month, month and day of the week (0 to 6, from Sunday), as in "0 2 * * 6"`
	text, zone := strings.TrimSpace(spec.Cron), strings.TrimSpace(spec.TimeZone)
	bad := func(fault, fix string) error {
		return teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("window %q %s", teardown.Clip(text, 200), fault), fix)
	}
	// Local would be the zone of whichever worker looks.
	if w.zone, err = time.LoadLocation(zone); err != nil || zone == "Local" {
		return w, bad(fmt.Sprintf("has the unknown time zone %q", teardown.Clip(zone, 64)), "give a name such as Europe/Berlin or UTC")
	}
	switch {
	case strings.Contains(text, "TZ="):
		return w, bad("has a time zone in its cron text", "give the zone by itself")
	case strings.HasPrefix(text, "@every"):
		return w, bad("is tied to no time of day", cronFix)
	case spec.Duration.Duration <= 0:
		return w, bad("has no duration", "give one such as 4h")
	}
	if w.opens, err = cron.ParseStandard(text); err != nil {
		return w, bad("has a bad cron text: "+teardown.Clip(err.Error(), 200), cronFix)
	}
	if w.duration = spec.Duration.Duration; w.next(time.Now()).IsZero() {
		return w, bad("never opens", "give a day that exists")
	}
	return w, nil
}

// next returns the first opening after a time, or the zero time if there is none in five years.
func (w window) next(after time.Time) time.Time {
	for {
		if after = w.opens.Next(after.In(w.zone)); after.IsZero() || !repeatsClock(after) {
			return after
		}
	}
}

// repeatsClock reports whether the clock has shown this time before, since it has just been put back.
func repeatsClock(t time.Time) bool {
	changed, _ := t.ZoneBounds()
	_, now := t.Zone()
	_, before := changed.Add(-time.Second).Zone()
	return !changed.IsZero() && t.Sub(changed) < time.Duration(before-now)*time.Second
}

// At reports whether some window is open at a time, and otherwise returns when the next one opens.
func (all Windows) At(now time.Time) (open bool, next time.Time) {
	for _, w := range all {
		switch opens := w.next(now.Add(-w.duration)); {
		case opens.IsZero():
		case !opens.After(now):
			return true, time.Time{}
		case next.IsZero() || opens.Before(next):
			next = opens
		}
	}
	return len(all) == 0, next
}
