package aws

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/decom/decom/internal/bounded/boundedtest"
	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const someInstance = "i-0123456789abcdef0"

func FuzzProviderID(f *testing.F) {
	for _, id := range []string{"", someInstance, someInstance + "\n", someInstance + "/", "i-", "i-0123abcd", "*", strings.ToUpper(someInstance)} {
		f.Add("aws:///eu-west-1a/"+id, "")
		f.Add("aws:///"+someInstance, id)
		f.Add(id, "")
	}
	f.Fuzz(func(t *testing.T, providerID, other string) {
		var infra awsMachine
		infra.Spec.InstanceID = other
		id, err := instanceID(teardown.Machine{ProviderID: providerID}, infra)
		onOpenShift, openShiftErr := openShiftInstanceID(teardown.ObjectRef{}, providerID, other)
		cloudtest.RequireWorded(t, err)
		cloudtest.RequireWorded(t, openShiftErr)
		require.Equal(t, id, onOpenShift)
		if err != nil || providerID+other == "" {
			require.Empty(t, id)
			return
		}
		digits, prefixed := strings.CutPrefix(id, "i-")
		require.True(t, prefixed && len(digits) >= 8 && strings.Trim(digits, "0123456789abcdef") == "", id)
		require.True(t, providerID == "" || strings.HasPrefix(providerID, "aws://") && strings.HasSuffix(providerID, "/"+id))
		require.Contains(t, []string{"", id}, other)
		again, ok := parseProviderID("aws:///zone/" + id)
		require.True(t, ok)
		require.Equal(t, id, again)
	})
}

func FuzzSharedCredentials(f *testing.F) {
	const keys = "aws_access_key_id = AKIA\naws_secret_access_key = SECRET\n"
	for _, file := range []string{
		"[default]\n" + keys, "[ default ] ; mine\n" + keys + "aws_session_token='t' # old\n", keys, "[other]\n" + keys, "[", "[default]\n=",
		"[default]\ncredential_process = /bin/SECRET\n", "[default]\naws_secret_access_key = SECRET\n[default\n",
	} {
		f.Add(file)
	}
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Secret{})
	read := func(t *testing.T, file string) (sdk.Credentials, error) {
		management := fake.NewClientBuilder().WithScheme(scheme).WithObjects(
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b"}, Data: map[string][]byte{fileKey: []byte(file)}}).Build()
		secret, err := kube.GetSecret(t.Context(), management, kube.SecretRef("a", "b"), "")
		require.NoError(t, err)
		return keysIn(secret)
	}
	f.Fuzz(func(t *testing.T, file string) {
		const secret = "zQ7/the+secret"
		file = strings.ReplaceAll(file, "SECRET", secret)
		keys, err := read(t, file)
		cloudtest.RequireWorded(t, err, secret)
		require.Equal(t, err == nil, keys.HasKeys())
		for _, value := range []string{keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken} {
			require.Contains(t, file, value)
			require.False(t, strings.ContainsFunc(value, unicode.IsSpace))
		}
		profile := defaultProfile(file)
		require.Equal(t, profile, defaultProfile(strings.ReplaceAll(file, "\n", "\r\n")))
		require.Equal(t, profile, defaultProfile(file+"\n[other]\naws_access_key_id = x\naws_secret_access_key = y\naws_session_token = z\n"))
	})
}

func FuzzAnInstanceIsGoneOnlyOnEC2sWord(f *testing.F) {
	const failure = "<Response><Errors><Error><Code>%s</Code><Message>KEY</Message></Error></Errors></Response>"
	listing := func(instance string) string {
		return "<DescribeInstancesResponse><reservationSet><item><instancesSet><item>" + instance + "</item></instancesSet></item></reservationSet></DescribeInstancesResponse>"
	}
	running := listing("<instanceId>" + someInstance + "</instanceId><instanceState><name>running</name></instanceState>")
	for _, reply := range []string{
		"", "<html/>", "ok", running, running[:len(running)/2], strings.Replace(running, "running", "terminated", 1), listing(""),
		"<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>",
		fmt.Sprintf(failure, "InvalidInstanceID.NotFound"), fmt.Sprintf(failure, "AuthFailure"),
	} {
		f.Add(uint16(http.StatusOK), reply)
		f.Add(uint16(http.StatusBadRequest), reply)
	}
	provider := &Provider{quotas: cloudtest.Unlimited()}
	keys := sdk.Credentials{AccessKeyID: "zQ7THEKEY", SecretAccessKey: "zQ7/the+secret"}
	f.Fuzz(func(t *testing.T, number uint16, reply string) {
		status := boundedtest.Status(number)
		transport := boundedtest.Canned(func(*http.Request) (int, string, string) {
			return status, "text/xml", strings.ReplaceAll(reply, "KEY", keys.AccessKeyID)
		})
		link := provider.newLink(sdk.Config{Region: home.Region, BaseEndpoint: new("http://127.0.0.1"), HTTPClient: &http.Client{Transport: transport}}, identity{}, keys)
		s := &session{link: link, ec2: ec2.NewFromConfig(link.config), instance: teardown.Instance{ID: someInstance, Observed: teardown.ObservedState{Owner: home.Account}}}
		power, err := s.look(t.Context())
		cloudtest.RequireWorded(t, err, keys.AccessKeyID, keys.SecretAccessKey)
		if !power.Removed() {
			return
		}
		if status >= http.StatusMultipleChoices {
			require.Contains(t, reply, "InvalidInstanceID.NotFound")
			return
		}
		type listed struct {
			ID    string `xml:"instanceId"`
			State string `xml:"instanceState>name"`
		}
		var answer struct {
			XMLName   xml.Name `xml:"DescribeInstancesResponse"`
			Instances []listed `xml:"reservationSet>item>instancesSet>item"`
		}
		require.NoError(t, xml.Unmarshal([]byte(reply), &answer))
		if i := slices.IndexFunc(answer.Instances, func(vm listed) bool { return cmp.Or(vm.ID, someInstance) == someInstance }); i >= 0 {
			require.Equal(t, "terminated", answer.Instances[i].State)
		}
	})
}
