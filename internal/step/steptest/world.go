// Package steptest is an in-memory world in which the real steps run: Machines with their controllers, a workload
// cluster with its etcd, a cloud, and the order of work that the starter and the workflow keep.
//
// A World must live in a testing/synctest bubble. It is deterministic, and works in rounds: the starter looks at every
// Machine, each run goes on until it waits, and each native controller does one thing. The clock moves only after a
// round that changed nothing, so a transcript does not depend on how many passes a step takes.
package steptest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
)

const (
	namespace     = "default"
	clusterName   = "demo"
	detachSettle  = 2 * time.Second
	providerGrace = 5 * time.Minute
)

// Secret is in every credential, Node and Pod that the world hands out. It must reach no text.
const Secret = "hunter2"

// Config describes a healthy cluster. Its Machines are named cp-1, cp-2, worker-1 and so on.
type Config struct {
	API teardown.MachineAPI
	// Provider counts only on Cluster API. The other machine APIs have one cloud each.
	Provider               Provider
	ControlPlanes, Workers int
	// Kubeadm puts the control-plane Machines under a KubeadmControlPlane.
	Kubeadm bool
	// Kind puts them under another kind of control plane.
	Kind Kind
	// NoEtcdPods leaves the workload cluster without the Pods that lead to etcd.
	NoEtcdPods bool
	// ExternalEtcd leaves the control planes without members.
	ExternalEtcd bool
	// StopAPIServer gives the Cluster the annotation that has decom stop API servers.
	StopAPIServer bool
	// Replaces makes owners create a Machine for each that they lose.
	Replaces bool
	// MachineDeployment puts the worker machines under one that counts them, rolls out and scales.
	MachineDeployment bool
	// Mode is the cluster's opt-in label, and enforce if it is empty.
	Mode teardown.Mode
	// ConcurrentReboots is 1 if it is 0.
	ConcurrentReboots int
	// ServiceDrainTime is the setting of that name.
	ServiceDrainTime time.Duration
}

// Cluster is the state of the Cluster object and of its etcd operator.
type Cluster struct {
	teardown.Cluster
	Mode teardown.Mode
	// Rival means that another installation has claimed the cluster.
	Rival bool
	// EtcdID is the ID under which etcd answers.
	EtcdID string
	// RollingOut means that OpenShift's etcd operator is rolling out a revision.
	RollingOut bool
}

// World is one management cluster, with one workload cluster in one cloud.
type World struct {
	Cluster  Cluster
	Cloud    Cloud
	Machines []*Machine
	Nodes    []*Node
	Members  []*Member
	// Runs are all runs so far, oldest first.
	Runs []*Run
	// Maintenances are all so far, oldest first.
	Maintenances []*Maintenance
	// CustomSteps are in the order of their names.
	CustomSteps []*CustomStep
	// Policy is that of each new remediation request.
	Policy teardown.Policy
	// NoSystemNamespace keeps runs from storing an authority, as under the roles of the first release.
	NoSystemNamespace bool
	// Disturb, if set, is asked at each call that a step makes.
	Disturb func(Point) Fault

	config  Config
	engine  *engine
	leader  *Member
	leases  []*coordinationv1.Lease
	helpers []*helperPod
	jobs    []*job
	asleep  []Actor
	broken  map[Call]teardown.Reason
	timers  []timer
	serials map[string]int

	// sets are the MachineDeployment's, oldest first. rescaled is set once a person has changed its replicas or its template.
	sets     []*machineSet
	replicas int
	rescaled bool
	// current is the attempt that is making a call, and zombies are those that Temporal has given up on.
	current *attempt
	zombies []*attempt
	goal    goal

	lines []line
	// changes counts changes to the world, writes counts decom's requests for one, and accidents counts the
	// events that no guard could foresee.
	changes, writes, accidents int
	violations                 []string
}

// Adapters are the world as the steps see it.
type Adapters struct {
	Machines   machines.API
	Remedies   machines.Remediator
	Fleets     machines.Fleets
	Events     machines.Events
	Clusters   machines.Clusters
	Management client.Client
	Clouds     []cloud.Provider
	Dial       remote.Dialer
}

// New returns a world at rest. It must be closed.
func New(config Config) *World {
	config.Mode = cmp.Or(config.Mode, teardown.ModeEnforce)
	config.ConcurrentReboots = cmp.Or(config.ConcurrentReboots, 1)
	w := &World{
		config: config, broken: map[Call]teardown.Reason{}, serials: map[string]int{},
		Cluster: Cluster{Mode: config.Mode, EtcdID: "etcd-1"},
		Cloud:   newCloud(config),
		Policy:  teardown.Policy{MaxReboots: 1, RebootTimeout: 5 * time.Minute, Cooldown: time.Hour},
	}
	w.Cluster.UID, w.Cluster.Hosted = "uid-demo", config.API == teardown.Gardener || config.Kind == K0s
	w.Cluster.ControlPlaneKind = string(config.Kind)
	w.Cluster.ExternalEtcd, w.Cluster.StopAPIServer = config.ExternalEtcd, strconv.FormatBool(config.StopAPIServer)
	for range config.ControlPlanes {
		if m := w.addMachine(true); !config.ExternalEtcd {
			w.join(m, false)
		}
	}
	for range config.Workers {
		w.addMachine(false)
	}
	for _, m := range w.Machines {
		if config.Mode == teardown.ModeEnforce {
			w.hold(m)
		}
	}
	if config.MachineDeployment {
		w.sets, w.replicas = []*machineSet{{name: setOwner, replicas: config.Workers}}, config.Workers
	}
	if len(w.Members) > 0 {
		w.leader = w.Members[len(w.Members)-1]
	}
	logger := slog.New(slog.NewTextHandler(logReader{w}, &slog.HandlerOptions{Level: slog.LevelDebug}))
	w.engine = newEngine(w, w.Adapters(), logger)
	return w
}

// Adapters returns the interfaces through which decom reaches the world.
func (w *World) Adapters() Adapters {
	api := machineAPI{w}
	adapters := Adapters{Machines: api, Remedies: api, Fleets: api, Events: api, Clusters: api, Management: managementClient{leaseClient{w: w}}, Dial: w.dial}
	switch {
	case w.config.API == teardown.Gardener:
		adapters.Clouds = []cloud.Provider{gardenerAdapter{cloudAdapter{w}}}
	case w.Cloud.provider != NoAdapter:
		adapters.Clouds = []cloud.Provider{cloudAdapter{w}}
	}
	return adapters
}

// Close ends the passes that are still suspended.
func (w *World) Close() {
	for _, r := range w.Runs {
		for _, t := range r.tasks {
			t.dropAttempt()
		}
	}
	for _, mt := range w.Maintenances {
		w.endWorkflow(mt)
	}
	for _, zombie := range w.zombies {
		zombie.kill()
	}
}

// Machine returns the latest Machine of this name, even if it is gone.
func (w *World) Machine(name string) *Machine {
	for _, m := range slices.Backward(w.Machines) {
		if m.Name == name {
			return m
		}
	}
	panic("there is no Machine " + name)
}

// Plan returns what the Machine's deletion would do.
func (w *World) Plan(m *Machine) (teardown.Plan, error) {
	defer w.onlyLooks(w.writes)
	return w.engine.Plan(context.Background(), m.Target)
}

// Observe returns the plan of an observed run.
func (w *World) Observe(m *Machine, trigger teardown.Trigger) (teardown.Plan, error) {
	defer w.onlyLooks(w.writes)
	return w.engine.Observe(context.Background(), teardown.Observation{Request: teardown.Request{Machine: m.Target, Trigger: trigger}})
}

// ReadBack follows the deletion of a Machine in mode observe, with one pass before each round, and returns what that has left.
func (w *World) ReadBack(m *Machine) (teardown.Aftermath, error) {
	defer w.onlyLooks(w.writes)
	read := w.describe(m)
	w.surround(&read, m)
	observation, _, _ := teardown.Observe(read)
	var watch teardown.Watch
	for range mostRounds {
		after, gap, err := w.engine.ReadBack(context.Background(), observation, &watch)
		if after != nil || err != nil {
			return *cmp.Or(after, &teardown.Aftermath{}), err
		}
		w.round()
		time.Sleep(gap)
	}
	return teardown.Aftermath{}, errors.New("the Machine does not go")
}

func (w *World) onlyLooks(writes int) {
	if w.writes != writes {
		w.violate("a plan wrote to the world")
	}
}

// serial returns the next name with this prefix.
func (w *World) serial(prefix string) string {
	w.serials[prefix]++
	return prefix + "-" + strconv.Itoa(w.serials[prefix])
}
