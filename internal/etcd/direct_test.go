package etcd

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
)

func TestEveryListedMemberIsProbedOnceHoweverItsAddressIsSpelled(t *testing.T) {
	var started []string
	c := &Cluster{direct: &direct{dialled: map[string]bool{}, start: func(address string) { started = append(started, address) }}}
	c.direct.probe("[2001:db8::a]:2379")
	c.direct.probe("192.0.2.1:2379")
	members := []*etcdserverpb.Member{
		{ClientURLs: []string{"https://[2001:DB8:0:0::000A]:2379"}},
		{ClientURLs: []string{"https://[::ffff:192.0.2.1]:2379"}},
		{ClientURLs: []string{"unixs://192.0.2.2:0", "https://192.0.2.2:2379"}},
		{ClientURLs: []string{"http://192.0.2.3:2379", "%"}},
		{},
	}
	c.probeListed(members)
	c.probeListed(members)
	assert.Equal(t, []string{"[2001:db8::a]:2379", "192.0.2.1:2379", "192.0.2.2:2379"}, started)
}
