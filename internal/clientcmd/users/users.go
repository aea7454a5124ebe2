package users

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/clientcmd/remote"
)

// User is what a cluster tells of a user.
type User struct {
	Name        string       `json:"user"`
	Credentials []Credential `json:"credentials"`
}

// Credential is one way in which a user's password is stored.
type Credential struct {
	Mechanism  access.Mechanism `json:"mechanism"`
	Iterations int              `json:"iterations"`
}

// List returns the users by name: all of them, or those of names that exist.
func List(ctx context.Context, cluster *remote.Cluster, names ...string) ([]User, error) {
	return remote.Ask(ctx, cluster, func(ctx context.Context, node kmsg.Requestor) ([]User, error) {
		request := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
		for _, name := range names {
			request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
		}
		reply, err := request.RequestWith(ctx, node)
		if err != nil {
			return nil, err
		}
		all := []User{}
		for _, result := range reply.Results {
			if err := remote.Refused(result.ErrorCode, result.ErrorMessage); errors.Is(err, kerr.ResourceNotFound) {
				continue
			} else if err != nil {
				return nil, err
			}
			user := User{Name: result.User}
			for _, info := range result.CredentialInfos {
				user.Credentials = append(user.Credentials, Credential{access.Mechanism(info.Mechanism), int(info.Iterations)})
			}
			all = append(all, user)
		}
		return all, remote.Refused(reply.ErrorCode, reply.ErrorMessage)
	})
}

// SetPassword gives a user, who need not exist, one password for every mechanism.
func SetPassword(ctx context.Context, cluster *remote.Cluster, name, password string) (User, error) {
	user, request := User{Name: name}, kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
	for _, m := range access.Mechanisms() {
		salted, err := access.Salt(m, password, access.DefaultIterations)
		if err != nil {
			return user, err
		}
		user.Credentials = append(user.Credentials, Credential{m, salted.Iterations})
		request.Upsertions = append(request.Upsertions, kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			Name: name, Mechanism: int8(m), Iterations: int32(salted.Iterations), Salt: salted.Salt, SaltedPassword: salted.Hash,
		})
	}
	return user, alter(ctx, cluster, request)
}

// Delete removes all of a user's credentials.
func Delete(ctx context.Context, cluster *remote.Cluster, user User) error {
	request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
	for _, c := range user.Credentials {
		request.Deletions = append(request.Deletions, kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: user.Name, Mechanism: int8(c.Mechanism)})
	}
	return alter(ctx, cluster, request)
}

func alter(ctx context.Context, cluster *remote.Cluster, request *kmsg.AlterUserSCRAMCredentialsRequest) error {
	return cluster.Change(ctx, func(ctx context.Context, node kmsg.Requestor) error {
		reply, err := request.RequestWith(ctx, node)
		if err != nil {
			return err
		}
		if len(reply.Results) != 1 {
			return fmt.Errorf("the node answered for %d users, not for one", len(reply.Results))
		}
		return remote.Refused(reply.Results[0].ErrorCode, reply.Results[0].ErrorMessage)
	})
}
