package membership

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

const hubServer = "https://hub.example"

var (
	mountedKey = model.Key{Namespace: "clusterset", Name: DefaultSecret}
	ownKey     = model.Key{Namespace: "clusterset", Name: marks.OwnCredential}
)

// tokenOf returns an unsigned token that lasts ten hours, and was issued some hours ago.
func tokenOf(accountUID string, hoursAgo time.Duration) string {
	issued := time.Now().Add(-hoursAgo * time.Hour)
	claims := fmt.Appendf(nil, `{"iat":%d,"exp":%d,"kubernetes.io":{"serviceaccount":{"uid":%q}}}`,
		issued.Unix(), issued.Add(10*time.Hour).Unix(), accountUID)
	return "header." + base64.RawURLEncoding.EncodeToString(claims) + ".signature"
}

// inviteWest returns an Invite for a member whose account exists. Its client leads nowhere, since these tests only plan.
func inviteWest() Invite {
	stored := account.Account{ID: "west", UID: "account", Admitted: true}
	return Invite{
		Target:    install.Target{Hub: &kube.Client{Namespace: "fleet"}},
		HubConfig: &rest.Config{Host: hubServer},
		ID:        "west",
		SecretKey: mountedKey,
		member:    &member{id: "west", account: stored, state: &hub.State{Members: map[string]*hub.MemberLease{}}},
		account:   stored,
	}
}

func invitationFrom(t *testing.T, invite Invite, token string) credential.Credential {
	t.Helper()
	if err := invite.draftInvitation(credential.Credential{}); err != nil {
		t.Fatal(err)
	}
	invite.Invitation.Token = token
	return invite.Invitation
}

func secretWith(t *testing.T, stored credential.Credential) *corev1.Secret {
	t.Helper()
	secret, err := stored.AsSecret()
	if err != nil {
		t.Fatal(err)
	}
	return secret
}

func describe(changes []plan.Change) string {
	var lines []string
	for _, change := range changes {
		what, _, _ := strings.Cut(change.Object, ",")
		lines = append(lines, change.Action+" "+what)
	}
	return strings.Join(lines, "; ")
}

func TestJoinInvitesAgainOnlyIfThatWouldChangeSomething(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change func(*Join)
		isGood bool
	}{
		"nothing has changed":       {func(*Join) {}, true},
		"the same life is given":    {func(j *Join) { j.Life = time.Hour }, true},
		"a Secret from 0.2.0":       {func(j *Join) { j.Secret.Kind, j.Secret.Secret = credential.Renewable, mountedKey }, true},
		"a copy of such a Secret":   {func(j *Join) { j.Secret.Kind, j.Secret.Secret = credential.Renewable, model.ParseKey("a/b") }, false},
		"a kubeconfig made by hand": {func(j *Join) { j.Secret.Origin = credential.Origin{} }, false},
		"an untraded invitation":    {func(j *Join) { j.Secret.Secret, j.Secret.From = mountedKey, "" }, false},
		"another life is given":     {func(j *Join) { j.Life = 2 * time.Hour }, false},
		"another server is given":   {func(j *Join) { j.Way.Server = "https://front.example" }, false},
		"another hub's namespace":   {func(j *Join) { j.Hub.Namespace = "other" }, false},
		"the account is gone":       {func(j *Join) { j.account.UID = "" }, false},
		"an earlier account":        {func(j *Join) { j.Secret.Token = tokenOf("earlier", 0) }, false},
		"renewals were missed":      {func(j *Join) { j.Secret.Token = tokenOf("account", 5) }, false},
	} {
		first := inviteWest()
		first.Life = time.Hour
		inUse := invitationFrom(t, first, tokenOf("account", 1)).AsOwn(ownKey)
		join := &Join{Invite: inviteWest(), Secret: &install.HubSecret{Key: mountedKey, Credential: inUse}}
		test.change(join)
		if err := join.draftInvitation(join.Secret.Credential); err != nil || join.hasGoodCredential() != test.isGood {
			t.Errorf("%s: the credential is good: %t, with the error %v", name, !test.isGood, err)
		}
	}
}

func TestAcceptingNeverLeavesAMemberWithoutItsToken(t *testing.T) {
	t.Parallel()
	const (
		own     = " Secret clusterset/" + marks.OwnCredential
		mounted = " Secret clusterset/hub"
		spend   = "delete the hub's Secret fleet/clusterset-invitation.west"
	)
	invitation, earlier := invitationFrom(t, inviteWest(), "new"), invitationFrom(t, inviteWest(), "earlier")
	inPlace := earlier
	inPlace.Kind = credential.Renewable
	applied, traded := secretWith(t, invitation), secretWith(t, invitation.AsOwn(ownKey))
	for name, test := range map[string]struct {
		mounted, own *corev1.Secret
		hubTakesIt   bool
		want         string
	}{
		"a new member":                {nil, nil, true, "create" + own + "; create" + mounted + "; " + spend},
		"applied from Git":            {applied, nil, true, "create" + own + "; " + spend},
		"a second invitation":         {secretWith(t, earlier), secretWith(t, earlier.AsOwn(ownKey)), true, "update" + own + "; update" + mounted + "; " + spend},
		"cut short after the trade":   {nil, traded, true, "create" + mounted + "; " + spend},
		"cut short before spending":   {applied, traded, true, spend},
		"all is done":                 {applied, traded, false, ""},
		"no hub, and no token yet":    {nil, nil, false, "create" + mounted},
		"no hub, and a token to keep": {secretWith(t, inPlace), nil, false, "create" + own + "; update" + mounted},
	} {
		accept := &Accept{Invitation: new(invitation), Secret: &install.HubSecret{Key: mountedKey, Object: test.mounted, Own: test.own}}
		if test.hubTakesIt {
			accept.Hub = &kube.Client{}
		}
		if got := describe(accept.planSecrets()); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestTheInvitationGoesWhereThePodsLook(t *testing.T) {
	t.Parallel()
	key := model.ParseKey
	federated := install.HubSecret{Key: key("dns/clusterset-hub")}
	federated.Kind = credential.Federated
	for name, test := range map[string]struct {
		named, invited model.Key
		installed      install.HubSecret
		want           string
	}{
		"nothing says":              {want: "located/hub <nil>"},
		"the invitation says":       {invited: key("a/b"), want: "a/b <nil>"},
		"a flag wins over that":     {named: model.Key{Name: "c"}, invited: key("a/b"), want: "a/c <nil>"},
		"and so does the install":   {invited: key("a/b"), installed: install.HubSecret{Key: key("dns/east")}, want: "dns/east <nil>"},
		"only the own one is left":  {invited: key("a/b"), installed: install.HubSecret{Key: key("dns/" + marks.OwnCredential)}, want: "dns/b <nil>"},
		"a flag against an install": {named: model.Key{Namespace: "a"}, installed: install.HubSecret{Key: key("dns/east")}, want: "leave out -n"},
		"the own Secret is named":   {named: model.Key{Name: marks.OwnCredential}, want: "name another"},
		"a federated member":        {installed: federated, want: "federated identity"},
	} {
		if got := fmt.Sprintln(chooseSecret(test.named, &test.installed, test.invited, "located")); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAnIDIsTakenOverOnlyWhenAskedAndFromASilentCluster(t *testing.T) {
	t.Parallel()
	const forgetAccount, forgetLease = "update the hub's ServiceAccount /", "update the hub's Lease clusterset-member.west"
	now := time.Now()
	renewed := func(ago time.Duration) *hub.MemberLease {
		return &hub.MemberLease{ID: "west", Status: hub.Status{ClusterUID: "old"}, Renewal: kube.Renewal{At: now.Add(-ago)}}
	}
	for name, test := range map[string]struct {
		joinedBy string
		lease    *hub.MemberLease
		replace  bool
		want     string
	}{
		"no cluster has had it":    {"", nil, true, "<nil>"},
		"it is not asked for":      {"old", renewed(time.Hour), false, "warned<nil>"},
		"the old one is live":      {"old", renewed(time.Second), true, "the cluster that has the ID west is live"},
		"the old one is silent":    {"old", renewed(time.Hour), true, forgetAccount + "; " + forgetLease + "<nil>"},
		"it came by an invitation": {"", renewed(time.Hour), true, forgetLease + "<nil>"},
		"it never ran":             {"old", nil, true, forgetAccount + "<nil>"},
	} {
		invite, got := inviteWest(), ""
		invite.Warn = func(string, ...any) { got = "warned" }
		invite.Replace = test.replace
		invite.member.account.ClusterUID = test.joinedBy
		invite.member.state.Now = now
		if test.lease != nil {
			invite.member.state.Members["west"] = test.lease
		}
		changes, err := invite.planReplacement()
		if got += fmt.Sprint(describe(changes), err); !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestFlagsChangeOnlyTheirPartOfTheConnection(t *testing.T) {
	t.Parallel()
	const front = "https://front.example"
	operators := credential.Way{Server: hubServer, ServerName: "kubernetes", Insecure: true, ProxyURL: "http://proxy"}
	ca := []byte("CA")
	for want, flags := range map[string]WayFlags{
		hubServer + " kubernetes  true http://proxy":    {},
		front + " kubernetes  true http://proxy":        {Server: front},
		hubServer + " kubernetes CA false http://proxy": {CA: &ca},
		front + "  CA false http://proxy":               {Server: front, CA: &ca},
		front + " hub CA false http://proxy":            {Server: front, CA: &ca, ServerName: new("hub")},
		hubServer + "   true ":                          {ServerName: new(""), ProxyURL: new("")},
	} {
		way := flags.over(operators)
		if got := fmt.Sprintf("%s %s %s %t %s", way.Server, way.ServerName, way.CA, way.Insecure, way.ProxyURL); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnAddressThatPodsCannotUseDrawsAWarning(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ server, proxy, want string }{
		{hubServer, "", ""},
		{"https://localhost:6443", "", "--hub-server"},
		{"https://[::1]:6443", "", "--hub-server"},
		{"https://127.0.0.1:6443", "http://proxy.example", ""},
		{hubServer, "socks5://127.0.0.1:1080", "--hub-proxy-url"},
	} {
		got := ""
		warnIfLoopback(
			install.Target{Warn: func(format string, _ ...any) { got = format }},
			credential.Way{Server: test.server, ProxyURL: test.proxy},
		)
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
