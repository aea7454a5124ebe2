package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/access"
)

var alterUserScramCredentialsLayout = layout{
	structs(stringField, int8Field),
	structs(stringField, int8Field, int32Field, bytesField, bytesField),
}

// alterUserScramCredentials changes each user wholly or not at all. Unlike Kafka's controller it
// takes several mechanisms for one user, so that no old password outlives a new one.
func (s *Server) alterUserScramCredentials(ctx context.Context, c call, req *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	edits := gatherUserEdits(req, c.onCluster())
	var sound []*userEdit
	var changes []metadata.AlterUser
	for _, e := range edits {
		if e.err == nil {
			sound, changes = append(sound, e), append(changes, e.AlterUser)
		}
	}
	for i, err := range s.cluster.AlterUsers(ctx, changes) {
		sound[i].err = err
		c.audit(err, "changed a user", "user", changes[i].Name, "set", fmt.Sprint(sound[i].set), "deleted", fmt.Sprint(changes[i].Delete))
	}
	resp := req.ResponseKind().(*kmsg.AlterUserSCRAMCredentialsResponse)
	for _, e := range edits {
		result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: e.Name}
		result.ErrorCode, result.ErrorMessage = s.explain(c, e.err)
		resp.Results = append(resp.Results, result)
	}
	return resp
}

// userEdit is all that a request wants for one user.
type userEdit struct {
	metadata.AlterUser
	set []access.Mechanism // those of Set
	err error
}

// gatherUserEdits returns an edit for each user, in the order of first mention. A denial refuses them all.
func gatherUserEdits(req *kmsg.AlterUserSCRAMCredentialsRequest, denial error) (edits []*userEdit) {
	byName := map[string]*userEdit{}
	mention := func(name string, m access.Mechanism) *userEdit {
		e := byName[name]
		if e == nil {
			e = &userEdit{AlterUser: metadata.AlterUser{Name: name}, err: cmp.Or(denial, unacceptable(access.CheckUserName(name)))}
			byName[name], edits = e, append(edits, e)
		}
		switch {
		case e.err != nil:
		case !slices.Contains(access.Mechanisms(), m):
			e.err = refuse(kerr.UnsupportedSaslMechanism, "%s is not SCRAM-SHA-256 or SCRAM-SHA-512", m)
		case slices.Contains(e.Delete, m) || slices.Contains(e.set, m):
			e.err = refuse(kerr.DuplicateResource, "the request changes this user's password for %s more than once", m)
		}
		return e
	}
	for _, d := range req.Deletions {
		m := access.Mechanism(d.Mechanism)
		if e := mention(d.Name, m); e.err == nil {
			e.Delete = append(e.Delete, m)
		}
	}
	for _, u := range req.Upsertions {
		m := access.Mechanism(u.Mechanism)
		if e := mention(u.Name, m); e.err == nil {
			credential, err := access.SaltedPassword{Mechanism: m, Iterations: int(u.Iterations), Salt: u.Salt, Hash: u.SaltedPassword}.Credential()
			e.Set, e.set, e.err = append(e.Set, credential), append(e.set, m), unacceptable(err)
		}
	}
	return edits
}

func unacceptable(err error) error {
	if err == nil {
		return nil
	}
	return refuse(kerr.UnacceptableCredential, "%v", err)
}
