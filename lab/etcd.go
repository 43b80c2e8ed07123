package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/server"
)

// Member is a member of a cluster's etcd.
type Member struct {
	ID              uint64
	Name            string
	Leader, Learner bool
}

// EtcdURL is where a control plane's member serves clients.
func (m *Machine) EtcdURL() string { return server.URL(m.IP, server.EtcdClientPort) }

// Etcd returns a direct client of a control plane's member, which the caller closes.
func (m *Machine) Etcd() (*clientv3.Client, error) {
	trust := m.cluster.Trust
	return clientv3.New(clientv3.Config{Endpoints: []string{m.EtcdURL()}, TLS: trust.EtcdCA.TLS(trust.EtcdClient), Logger: zap.NewNop()})
}

// Members returns a linearizable member list, sorted by name. It waits out an election, and fails without quorum.
func (c *Cluster) Members(ctx context.Context) ([]Member, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var members []Member
	err := proc.Await(ctx, "etcd's member list", func(ctx context.Context) error {
		err := errors.New("no member is running")
		for _, m := range c.Machines() {
			if !m.runsEtcd() {
				continue
			}
			if members, err = m.members(ctx); err == nil {
				break
			}
		}
		return err
	})
	return members, err
}

// MemberNames is Members, by name only.
func (c *Cluster) MemberNames(ctx context.Context) ([]string, error) {
	members, err := c.Members(ctx)
	var names []string
	for _, member := range members {
		names = append(names, member.Name)
	}
	return names, err
}

// Leader returns the machine whose member leads.
func (c *Cluster) Leader(ctx context.Context) (*Machine, error) {
	members, err := c.Members(ctx)
	if err != nil {
		return nil, err
	}
	for _, m := range c.Machines() {
		if slices.ContainsFunc(members, func(member Member) bool { return member.Leader && member.Name == m.VMName }) {
			return m, nil
		}
	}
	return nil, errors.New("no machine's member leads")
}

func (m *Machine) runsEtcd() bool {
	m.guest.mu.Lock()
	defer m.guest.mu.Unlock()
	return m.guest.etcd != nil && len(m.cluster.Journal.Of(m.VMName, journal.MemberRemoved)) == 0
}

func (m *Machine) members(ctx context.Context) ([]Member, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	etcd, err := m.Etcd()
	if err != nil {
		return nil, err
	}
	defer etcd.Close()
	list, err := etcd.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	status, err := etcd.Status(ctx, m.EtcdURL())
	if err != nil {
		return nil, err
	}
	var members []Member
	for _, member := range list.Members {
		members = append(members, Member{ID: member.ID, Name: member.Name, Leader: member.ID == status.Leader, Learner: member.IsLearner})
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return members, nil
}

// removalWatcher reads a member's log. etcd has no watch on its membership, and a poll would date a removal too late to prove an order.
type removalWatcher struct {
	cluster *Cluster
	pending []byte
}

func (w *removalWatcher) Write(chunk []byte) (int, error) {
	w.pending = append(w.pending, chunk...)
	for {
		line, rest, complete := bytes.Cut(w.pending, []byte("\n"))
		if !complete {
			return len(chunk), nil
		}
		w.pending = rest
		var record struct {
			Time     string   `json:"ts"`
			Message  string   `json:"msg"`
			PeerURLs []string `json:"removed-remote-peer-urls"`
		}
		if json.Unmarshal(line, &record) == nil && record.Message == "removed member" {
			at, _ := time.Parse("2006-01-02T15:04:05.999999Z0700", record.Time) // The journal dates a zero time now.
			w.cluster.memberRemoved(record.PeerURLs, at.Local())
		}
	}
}

// memberRemoved keeps the first report: every member logs a removal, and again when it replays its log.
func (c *Cluster) memberRemoved(peerURLs []string, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.machines {
		if slices.Contains(peerURLs, server.URL(m.IP, server.EtcdPeerPort)) && len(c.Journal.Of(m.VMName, journal.MemberRemoved)) == 0 {
			m.withdraw()
			c.Journal.Add(journal.Entry{Time: at, Kind: journal.MemberRemoved, Node: m.VMName})
		}
	}
}
