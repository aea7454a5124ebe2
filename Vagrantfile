# A Highwater cluster on virtual machines, under libvirt or VirtualBox. See docs/vagrant.md.

require "fileutils"

setting = ->(name, default) { ENV.fetch("HIGHWATER_VM_#{name}", "").then { |v| v.empty? ? default : v } }

# Machines that exist count without the variable, so that `vagrant destroy` forgets none of five.
state = File.expand_path(ENV.fetch("VAGRANT_DOTFILE_PATH", ".vagrant"), __dir__)
made = ->(pattern) { Dir.glob("machines/#{pattern}/*/id", base: state).any? }
count = setting.call("NODES", made.call("node[45]") ? "5" : "3")
abort "HIGHWATER_VM_NODES is #{count.inspect}. Set it to 3 or 5." unless %w[3 5].include?(count)

memory = setting.call("MEMORY", "1024")
abort "HIGHWATER_VM_MEMORY is #{memory.inspect}. Give it in MiB, at least 512." unless memory.match?(/\A\d+\z/) && memory.to_i >= 512

# VirtualBox allows private networks only within 192.168.56.0/21, unless it is told otherwise.
subnet = setting.call("SUBNET", "192.168.56")
abort "HIGHWATER_VM_SUBNET is #{subnet.inspect}. Give three numbers, as in 192.168.57." unless subnet.match?(/\A\d{1,3}(\.\d{1,3}){2}\z/)

addresses = (1..count.to_i).to_h { |id| [id, "#{subnet}.#{10 + id}"] }
peers = addresses.map { |id, address| "#{id}=#{address}:9192" }.join(",")

# Every command checks that the directory to upload exists, even one that builds nothing.
payload = File.join(__dir__, "bin", "guest")
FileUtils.mkdir_p(payload)
building = Mutex.new # libvirt brings the machines up in parallel
built = false

Vagrant.configure("2") do |config|
  config.vm.box = setting.call("BOX", "debian/bookworm64")
  config.vm.box_check_update = false
  config.vm.synced_folder ".", "/vagrant", disabled: true

  config.vm.provider :libvirt do |libvirt|
    libvirt.cpus = 1
    libvirt.memory = memory.to_i
  end

  config.vm.provider :virtualbox do |virtualbox|
    virtualbox.cpus = 1
    virtualbox.memory = memory.to_i
    virtualbox.linked_clone = true
    # Guest additions would undo a clock jump.
    virtualbox.customize ["setextradata", :id, "VBoxInternal/Devices/VMMDev/0/Config/GetHostTimeDisabled", "1"]
  end

  config.trigger.before :up, :provision, :reload do |trigger|
    trigger.name = "Build Highwater"
    trigger.ruby do
      building.synchronize do
        built ||= system("make", "--silent", "-C", __dir__, "vagrant-payload")
        abort "Could not build Highwater. It needs Go and make on this machine." unless built
      end
    end
  end

  addresses.each do |id, address|
    config.vm.define "node#{id}", primary: id == 1 do |node|
      node.vm.hostname = "node#{id}"
      node.vm.network :private_network, ip: address
      node.vm.provision :file, source: "#{payload}/.", destination: "/tmp/highwater"
      node.vm.provision :shell, path: "jepsen/vagrant/provision.sh",
                                args: [id.to_s, address, peers, *setting.call("SET", "").split(/[\s,]+/)]
      if id == addresses.size
        node.vm.post_up_message = "Once all machines are up: bin/highwater --brokers #{addresses[1]}:9092 cluster status"
      end
    end
  end
end
