package stackit

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	iaas "github.com/stackitcloud/stackit-sdk-go/services/iaas/v2api"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// The statuses that servers and volumes end in.
const (
	statusDeleting = "DELETING"
	statusDeleted  = "DELETED"
)

// Seek implements cloud.Seeker. The API has no filter by name, so one whole list serves labels and names alike.
func (s *session) Seek(ctx context.Context) (string, error) {
	if s.id != "" || s.listed != nil {
		return s.id, nil
	}
	id, err := s.search(ctx)
	s.id = id
	return id, err
}

// search returns the one server that the cloud shows to be the Machine's, or "".
func (s *session) search(ctx context.Context) (string, error) {
	list, err := s.listServers(ctx)
	if err != nil {
		return "", err
	}
	var hits []string
	for i := range list.Items {
		if server := &list.Items[i]; s.detail.mayBe(server) {
			hits = append(hits, server.GetId())
		}
	}
	switch {
	case len(hits) == 0:
		s.listed = list
		return "", nil
	case len(hits) > 1:
		return "", teardown.Block(teardown.ReasonIdentity,
			fmt.Sprintf("Machine %s has no provider ID, and several servers could be its own: %s", s.detail.Machine, teardown.Some(hits)),
			"delete the right one by hand and rename the others, or "+s.releaseHint())
	case !isUUID(hits[0]):
		return "", s.explain("listing servers", errStrangeReply)
	}
	// A list may leave out the metadata.
	server, err := s.getServer(ctx, hits[0])
	switch {
	case err != nil:
		return "", err
	case server == nil:
		return "", teardown.Wait("server %s to leave STACKIT's list", hits[0])
	case !s.detail.owns(server):
		return "", s.unproven(server)
	}
	return hits[0], nil
}

func (s *session) unproven(server *iaas.Server) error {
	return teardown.Block(teardown.ReasonIdentity,
		fmt.Sprintf("nothing proves that server %s, named %q, is that of Machine %s: it has neither the labels of that Machine and its class, nor its name and metadata key %s",
			server.GetId(), teardown.Clip(server.Name, 80), s.detail.Machine, s.detail.clusterKey()),
		"delete the server by hand if it is this Machine's; otherwise "+s.releaseHint())
}

// Inspect implements cloud.Session.
func (s *session) Inspect(ctx context.Context) (teardown.Power, teardown.ObservedState, error) {
	_, power, err := s.look(ctx)
	return power, s.observed, err
}

// look returns the server unless it is gone or unlisted.
func (s *session) look(ctx context.Context) (*iaas.Server, teardown.Power, error) {
	id, err := s.Seek(ctx)
	if err != nil {
		return nil, "", err
	}
	if id == "" {
		power, err := s.judgeAbsence(ctx, s.listed, teardown.PowerAbsent)
		return nil, power, err
	}
	server, err := s.getServer(ctx, id)
	switch {
	case err != nil:
		return nil, "", err
	case server != nil && server.GetStatus() == statusDeleted:
		s.removed = true
		return nil, teardown.PowerGone, nil
	case server != nil:
		s.observe(server)
		return server, powerOf(server), nil
	}
	list, err := s.listServers(ctx)
	if err != nil {
		return nil, "", err
	}
	if slices.ContainsFunc(list.Items, func(listed iaas.Server) bool { return listed.GetId() == id }) {
		return nil, "", teardown.Wait("server %s to leave STACKIT's list", id)
	}
	power, err := s.judgeAbsence(ctx, list, teardown.PowerGone)
	return nil, power, err
}

// getServer returns nil on the API's own 404, which does not yet mean gone.
func (s *session) getServer(ctx context.Context, id string) (*iaas.Server, error) {
	server, err := whole(s.api.GetServer(ctx, s.project, s.detail.Region, id).Details(true).Execute())
	switch {
	case answered(err, http.StatusNotFound):
		return nil, nil
	case err == nil && server.GetId() != id:
		err = errStrangeReply
	}
	return server, s.explain("reading server "+id, err)
}

// listServers leaves out those that are deleted.
func (s *session) listServers(ctx context.Context) (*iaas.ServerListResponse, error) {
	list, err := whole(s.api.ListServers(ctx, s.project, s.detail.Region).Execute())
	if err == nil {
		err = intact(list.Items, (*iaas.Server).GetId)
	}
	if err != nil {
		return nil, s.explain("listing servers", err)
	}
	list.Items = slices.DeleteFunc(list.Items, func(server iaas.Server) bool { return server.GetStatus() == statusDeleted })
	return list, nil
}

// judgeAbsence returns the verdict if something shows that the list is of the machine's project and region.
func (s *session) judgeAbsence(ctx context.Context, list *iaas.ServerListResponse, verdict teardown.Power) (teardown.Power, error) {
	proven, err := s.provesScope(ctx, list)
	if err != nil || !proven {
		return teardown.PowerUnlisted, err
	}
	s.removed = true
	return verdict, nil
}

func (s *session) provesScope(ctx context.Context, list *iaas.ServerListResponse) (bool, error) {
	d, seen := s.detail, s.observed
	switch {
	case seen.Endpoint == s.endpoint && seen.Owner == s.scope():
		return true, nil
	case seen.Endpoint != "":
		return false, teardown.Block(teardown.ReasonIdentity,
			fmt.Sprintf("server %s was seen in %s at %s, and is now looked for in %s at %s", s.id, seen.Owner, seen.Endpoint, s.scope(), s.endpoint), s.checkScope())
	case slices.ContainsFunc(list.Items, func(server iaas.Server) bool { return d.isNeighbour(&server) }):
		return true, nil
	case d.Network != "":
		_, err := whole(s.api.GetNetwork(ctx, s.project, d.Region, d.Network).Execute())
		if answered(err, http.StatusNotFound) && d.IDForm == noForm && !d.Migrated {
			// A class with a wrong network makes Machines that never get a server, and nobody need look at those.
			return false, nil
		}
		return err == nil, s.explain("reading network "+d.Network, err)
	case d.IDForm == stackitForm:
		// The provider wrote this project when it made the server.
		return true, nil
	case len(d.UserNICs) == 0:
		return false, nil
	}
	nics, err := s.listNICs(ctx)
	return slices.ContainsFunc(nics, func(nic iaas.NIC) bool { return slices.Contains(d.UserNICs, nic.GetId()) }), err
}

// observe adds to the observed state, since a server that is being deleted loses its NICs before it goes.
func (s *session) observe(server *iaas.Server) {
	now := s.observed
	now.Endpoint, now.Owner, now.NICs = s.endpoint, s.scope(), slices.Clone(now.NICs)
	for _, nic := range server.Nics {
		if !slices.Contains(s.detail.UserNICs, nic.NicId) {
			now.NICs = append(now.NICs, nic.NicId)
			now = now.Witnessing(nic.NicId)
		}
	}
	slices.Sort(now.NICs)
	now.NICs = slices.Compact(now.NICs)
	switch boot := server.BootVolume; {
	case boot.GetId() == "":
	case boot.GetDeleteOnTermination():
		now.RootDisk, now.DisksWithVM = boot.GetId(), []string{boot.GetId()}
	default:
		now.RootDisk, now.Disks = boot.GetId(), []string{boot.GetId()}
	}
	s.observed = now
}

func powerOf(server *iaas.Server) teardown.Power {
	switch server.GetStatus() {
	case statusDeleting:
		return teardown.PowerEnding
	case "ACTIVE":
		return teardown.PowerOn
	case "INACTIVE", "DEALLOCATED":
		return teardown.PowerOff
	}
	return teardown.PowerUnknown
}

// Destroy implements cloud.Session.
func (s *session) Destroy(ctx context.Context, op *cloud.Operation) (teardown.Power, error) {
	server, power, err := s.look(ctx)
	switch {
	case err != nil:
		return "", err
	case power == teardown.PowerUnlisted:
		return "", s.unlisted()
	case server == nil:
		return teardown.PowerGone, nil
	case power == teardown.PowerEnding:
		return "", s.awaitEnd()
	case !s.detail.owns(server):
		return "", s.unproven(server)
	}
	if s.detail.IDForm == noForm {
		// The ID may come from the record, which must not choose among servers that Seek would refuse to.
		switch found, err := s.search(ctx); {
		case err != nil:
			return "", err
		case found == "":
			// Somebody else has deleted it since it was read.
			return "", s.awaitEnd()
		case found != s.id:
			return "", s.unproven(server)
		}
	}
	confirmed, err := s.confirmed(ctx, op)
	if err != nil {
		return "", err
	}
	if err := s.api.DeleteServer(confirmed, s.project, s.detail.Region, s.id).Execute(); err != nil && !answered(err, http.StatusNotFound) {
		return "", s.explain("deleting server "+s.id, err)
	}
	return "", s.awaitEnd()
}

func (s *session) awaitEnd() error { return teardown.Wait("server %s to be deleted", s.id) }

func (s *session) unlisted() error {
	return teardown.Block(teardown.ReasonIdentity,
		fmt.Sprintf("%s has no server of Machine %s, and nothing shows that it is the right place to look", s.scope(), s.detail.Machine), s.checkScope())
}
