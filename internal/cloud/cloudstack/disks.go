package cloudstack

import (
	"context"
	"net/url"
	"slices"
	"strings"
)

// CloudStack names the disks that it makes with a VM after that VM's number in its database, as ROOT-17 and DATA-17.
const (
	rootPrefix = "ROOT-"
	dataPrefix = "DATA-"
)

type volume struct {
	named
	Type         string `json:"type"`
	VMID         string `json:"virtualmachineid"`
	OfferingID   string `json:"diskofferingid"`
	OfferingName string `json:"diskofferingname"`
}

// attachment is the disks of a VM.
type attachment struct {
	root volume
	data []volume
	// own is the ID of the data disk that was made with the VM. In doubt there is none.
	own string
}

func (s *session) attachedDisks(ctx context.Context) (attached attachment, _ error) {
	disks, err := list[volume](ctx, s.api, "listVolumes", "volume", s.scoped(url.Values{"virtualmachineid": {s.instance.ID}}))
	if err != nil {
		return attached, err
	}
	for _, disk := range disks {
		switch {
		case disk.VMID != s.instance.ID:
		case disk.Type == "ROOT":
			attached.root = disk
		default:
			attached.data = append(attached.data, disk)
		}
	}
	if candidates := slices.DeleteFunc(slices.Clone(attached.data), func(disk volume) bool { return !s.madeWithVM(disk, attached.root.Name) }); len(candidates) == 1 {
		attached.own = candidates[0].ID
	}
	return attached, nil
}

// madeWithVM goes by the VM's number, since an offering can be renamed or exchanged, and other disks may have it too.
// The offering decides only if somebody has renamed the root disk.
func (s *session) madeWithVM(disk volume, rootName string) bool {
	number, numbered := strings.CutPrefix(rootName, rootPrefix)
	switch asked := s.instance.OwnDisk; {
	case !s.mayBeOwn(disk):
		return false
	case numbered:
		return disk.Name == dataPrefix+number
	case asked.ID != "":
		return disk.OfferingID == asked.ID
	default:
		return strings.EqualFold(disk.OfferingName, asked.Name)
	}
}

// mayBeOwn is what can still be told of a disk once its VM is gone. No CSI driver names a volume as CloudStack does.
func (s *session) mayBeOwn(disk volume) bool {
	asked := s.instance.OwnDisk
	return (asked.ID != "" || asked.Name != "") && strings.HasPrefix(disk.Name, dataPrefix)
}
