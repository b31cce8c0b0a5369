import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback;

/** Sends the JAAS option "password" as the token, unread, so that the broker alone judges it. */
public final class GivenToken implements AuthenticateCallbackHandler {
  private record Token(
      String value, String principalName, Set<String> scope, Long startTimeMs, long lifetimeMs)
      implements OAuthBearerToken {}

  private Map<String, ?> options;

  @Override
  public void configure(Map<String, ?> all, String mechanism, List<AppConfigurationEntry> jaas) {
    options = jaas.get(0).getOptions();
  }

  @Override
  public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
    for (var callback : callbacks) {
      if (!(callback instanceof OAuthBearerTokenCallback wanted)) {
        throw new UnsupportedCallbackException(callback);
      }
      long now = System.currentTimeMillis();
      String token = (String) options.get("password");
      String user = (String) options.get("username");
      wanted.token(new Token(token, user, Set.of(), now, now + 3_600_000));
    }
  }

  @Override
  public void close() {}
}
