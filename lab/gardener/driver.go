package gardener

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/gardener/machine-controller-manager/pkg/util/provider/driver"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/codes"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/status"
	iaas "github.com/stackitcloud/stackit-sdk-go/services/iaas/v2api"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The labels that the provider puts on the servers it creates.
const (
	machineLabel = "kubernetes.io/machine"
	classLabel   = "kubernetes.io/machineclass"
)

const (
	deletionPoll    = 5 * time.Second
	deletionTimeout = 10 * time.Minute
)

// stackitDriver behaves as STACKIT's provider does without support for migrated machines. It finds a server only
// by a stackit:// ID or by its label, and deletes no NIC and no volume.
type stackitDriver struct {
	url       string
	transport http.RoundTripper
}

func (d stackitDriver) CreateMachine(ctx context.Context, r *driver.CreateMachineRequest) (*driver.CreateMachineResponse, error) {
	cloud, err := d.connect(r.MachineClass, r.Secret)
	if err != nil {
		return nil, err
	}
	var order iaas.CreateServerPayloadAllOfNetworking
	switch n := cloud.class.Networking; {
	case n == nil || (n.NetworkID == "") == (len(n.NICIDs) == 0):
		return nil, status.Error(codes.InvalidArgument, "networking needs either networkId or nicIds")
	case n.NetworkID != "":
		order.CreateServerNetworking = &iaas.CreateServerNetworking{NetworkId: &n.NetworkID}
	default:
		order.CreateServerNetworkingWithNics = &iaas.CreateServerNetworkingWithNics{NicIds: n.NICIDs}
	}
	id, err := cloud.findByLabel(ctx, r.Machine.Name)
	if err != nil {
		return nil, err
	}
	if id == "" {
		created, err := cloud.api.CreateServer(ctx, cloud.project, cloud.class.Region).CreateServerPayload(iaas.CreateServerPayload{
			Name: r.Machine.Name, MachineType: cloud.class.MachineType, Networking: order,
			Labels:   map[string]any{machineLabel: r.Machine.Name, classLabel: r.MachineClass.Name},
			UserData: new(base64.StdEncoding.EncodeToString(r.Secret.Data[userDataKey])),
		}).Execute()
		if err != nil {
			return nil, failure(err)
		}
		id = created.GetId()
	}
	return &driver.CreateMachineResponse{ProviderID: providerID(cloud.project, id), NodeName: r.Machine.Name}, nil
}

func (stackitDriver) InitializeMachine(context.Context, *driver.InitializeMachineRequest) (*driver.InitializeMachineResponse, error) {
	return nil, status.Error(codes.Unimplemented, "a server needs no initialization")
}

func (d stackitDriver) GetMachineStatus(ctx context.Context, r *driver.GetMachineStatusRequest) (*driver.GetMachineStatusResponse, error) {
	cloud, err := d.connect(r.MachineClass, r.Secret)
	if err != nil {
		return nil, err
	}
	id, err := cloud.locate(ctx, r.Machine)
	if err != nil {
		return nil, err
	}
	if id == "" {
		return nil, status.Error(codes.NotFound, "no server has the machine's label")
	}
	if _, err := cloud.api.GetServer(ctx, cloud.project, cloud.class.Region, id).Execute(); err != nil {
		return nil, failure(err)
	}
	return &driver.GetMachineStatusResponse{ProviderID: providerID(cloud.project, id), NodeName: r.Machine.Name}, nil
}

func (d stackitDriver) DeleteMachine(ctx context.Context, r *driver.DeleteMachineRequest) (*driver.DeleteMachineResponse, error) {
	cloud, err := d.connect(r.MachineClass, r.Secret)
	if err != nil {
		return nil, err
	}
	id, err := cloud.locate(ctx, r.Machine)
	if err != nil || id == "" {
		return &driver.DeleteMachineResponse{}, err
	}
	if err = cloud.api.DeleteServer(ctx, cloud.project, cloud.class.Region, id).Execute(); err == nil {
		// Only an error ends the wait, and the expected error is a 404.
		err = wait.PollUntilContextTimeout(ctx, deletionPoll, deletionTimeout, true, func(ctx context.Context) (bool, error) {
			_, err := cloud.api.GetServer(ctx, cloud.project, cloud.class.Region, id).Execute()
			return false, err
		})
	}
	switch {
	case isNotFound(err):
		return &driver.DeleteMachineResponse{}, nil
	case errors.Is(err, context.DeadlineExceeded):
		return nil, status.Error(codes.DeadlineExceeded, fmt.Sprintf("server %s is still there", id))
	}
	return nil, failure(err)
}

func (d stackitDriver) ListMachines(ctx context.Context, r *driver.ListMachinesRequest) (*driver.ListMachinesResponse, error) {
	cloud, err := d.connect(r.MachineClass, r.Secret)
	if err != nil {
		return nil, err
	}
	servers, err := cloud.list(ctx, classLabel, r.MachineClass.Name)
	names := map[string]string{}
	for _, server := range servers {
		names[providerID(cloud.project, server.GetId())] = server.Name
	}
	return &driver.ListMachinesResponse{MachineList: names}, err
}

func (stackitDriver) GetVolumeIDs(_ context.Context, r *driver.GetVolumeIDsRequest) (*driver.GetVolumeIDsResponse, error) {
	var ids []string
	for _, spec := range r.PVSpecs {
		if spec.CSI != nil {
			ids = append(ids, spec.CSI.VolumeHandle)
		}
	}
	return &driver.GetVolumeIDsResponse{VolumeIDs: ids}, nil
}
