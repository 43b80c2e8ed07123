package simulation

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/step/steptest"
)

func TestMaintenances(t *testing.T) { playSeeds(t, PlayMaintenance, *runs/4) }

// In Berlin the night of 26 March 2000 had no 2:30.
func TestAMaintenanceKeepsToItsWindowsAcrossAChangeOfTheClocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2000, 3, 24, 12, 0, 0, 0, time.UTC)))
		w := steptest.New(steptest.Config{ControlPlanes: 1, Workers: 3})
		defer w.Close()
		window := v1alpha1.Window{Cron: "30 2 * * *", Duration: metav1.Duration{Duration: 10 * time.Second}, TimeZone: "Europe/Berlin"}
		mt := w.Maintain(v1alpha1.MaintenanceSpec{Action: v1alpha1.Reboot, Windows: []v1alpha1.Window{window}}, w.Machines[1:]...)
		var begun []string
		for w.Until("as Begun") {
			begun = append(begun, time.Now().UTC().Format("02 15:04"))
		}
		assert.Equal(t, []string{"25 01:30", "27 00:30", "28 00:30"}, begun)
		assert.Equal(t, v1alpha1.MaintenanceDone, mt.Status.Phase)
		assert.Empty(t, w.Judge())
	})
}
