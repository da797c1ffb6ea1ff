"""A drop-in for the sending half of devo-sdk: `devo.sender` and `devo.common` become `rowmill.devo`."""

from rowmill.devo.configuration import Configuration as Configuration
from rowmill.devo.errors import ConfigurationException as ConfigurationException
from rowmill.devo.errors import DevoSenderException as DevoSenderException
from rowmill.devo.lookup import Lookup as Lookup
from rowmill.devo.sender import Sender as Sender
from rowmill.devo.sender import get_log as get_log
from rowmill.devo.sender_config import SenderConfigSSL as SenderConfigSSL
from rowmill.devo.sender_config import SenderConfigTCP as SenderConfigTCP

FACILITY_KERN, FACILITY_USER, FACILITY_MAIL, FACILITY_DAEMON = range(4)
FACILITY_AUTH, FACILITY_SYSLOG, FACILITY_LPR, FACILITY_NEWS = range(4, 8)
FACILITY_UUCP, FACILITY_CLOCK, FACILITY_AUTHPRIV, FACILITY_FTP = range(8, 12)
FACILITY_NTP, FACILITY_LOG_AUDIT, FACILITY_LOG_ALERT, FACILITY_CRON = range(12, 16)
FACILITY_LOCAL0, FACILITY_LOCAL1, FACILITY_LOCAL2, FACILITY_LOCAL3 = range(16, 20)
FACILITY_LOCAL4, FACILITY_LOCAL5, FACILITY_LOCAL6, FACILITY_LOCAL7 = range(20, 24)
SEVERITY_EMERG, SEVERITY_ALERT, SEVERITY_CRIT, SEVERITY_ERROR = range(4)
SEVERITY_WARN, SEVERITY_NOTICE, SEVERITY_INFO, SEVERITY_DEBUG = range(4, 8)
